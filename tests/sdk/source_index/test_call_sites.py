"""A call says which of the application's lines made it, and carries the application's tags."""

import asyncio
import gc
import importlib
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import cachewhy
from cachewhy.model import frameworks, tags
from testbed.collector import Collector

# Every way in which a library may run a call, with no frame of the application on that stack.
LIBRARY = """
import asyncio, contextvars, threading
from concurrent.futures import ThreadPoolExecutor
import httpx2

BODY = {"model": "stub", "messages": [{"role": "user", "content": "Hi"}]}
POOL, LOOP = ThreadPoolExecutor(1), asyncio.new_event_loop()

def directly(url):
    httpx2.post(url, json=BODY, verify=False)

def streaming(url):
    with httpx2.stream("POST", url, json=BODY | {"stream": True}, verify=False) as response:
        response.read()

async def awaited(url):
    async with httpx2.AsyncClient(verify=False) as client:
        await client.post(url, json=BODY)

async def nested(url):
    await asyncio.gather(asyncio.create_task(awaited(url), context=contextvars.Context()))

def on_tasks(url):
    asyncio.run(nested(url))

def in_a_pool(url):
    POOL.submit(contextvars.copy_context().run, directly, url).result()

def from_a_task_to_a_thread(url):
    asyncio.run(asyncio.to_thread(directly, url))

def on_a_thread_with_a_loop(url):
    thread = threading.Thread(target=on_tasks, args=[url])
    thread.start()
    thread.join()

def on_a_loop_that_stays(url):
    if not LOOP.is_running():
        threading.Thread(target=LOOP.run_forever, daemon=True).start()
    asyncio.run_coroutine_threadsafe(awaited(url), LOOP).result()

def calling_back(tool, url):
    tool(url)
"""
WAYS = (
    "directly", "streaming", "on_tasks", "in_a_pool", "from_a_task_to_a_thread",
    "on_a_thread_with_a_loop", "on_a_loop_that_stays",
)  # fmt: skip
APPLICATION = """
def search(ask, url):
    ask(url)

def billing(ask, url):
    [ask(url) for _ in range(1)]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes a module, as an installed package or as the application's, and imports it."""

    def imported(name, source, folder="site-packages"):
        path = tmp_path / folder / f"{name.replace('.', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
        monkeypatch.syspath_prepend(tmp_path / folder)
        packages.add(name.partition(".")[0])
        return importlib.import_module(name)

    packages = set()
    yield imported
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        if loop := getattr(sys.modules.pop(name), "LOOP", None):
            loop.call_soon_threadsafe(loop.stop)


@pytest.fixture
def url(stub_provider):
    return f"{stub_provider.url}/v1/chat/completions"


def test_the_applications_line_is_found_however_a_framework_runs_the_call(install, url, exported):
    library, app = install("agno.run", LIBRARY), install("shop.desk", APPLICATION, "src")
    for way in WAYS:
        app.search(getattr(library, way), url)
        app.billing(getattr(library, way), url)
    calls = [span.call for span in exported()]
    assert [str(call.stack[0]) for call in calls] == len(WAYS) * [
        "shop/desk.py:3 in search",
        "shop/desk.py:6 in billing",
    ]
    assert {(len(call.stack), call.framework) for call in calls} == {(2, "agno")}
    assert {name: v for name, v in exported()[0].attributes.items() if "code." in name} == {
        "code.file.path": "shop/desk.py",
        "code.line.number": 3,
        "code.function.name": "search",
    }


def test_the_framework_is_the_outermost_that_the_application_called(install, url, exported):
    inner, app = install("litellm.main", LIBRARY), install("shop.desk", APPLICATION, "src")
    outer, plain = install("crewai.crew", LIBRARY), install("plain_client", LIBRARY)
    outer.calling_back(inner.directly, url)
    outer.calling_back(lambda url: app.search(inner.directly, url), url)
    outer.calling_back(lambda url: app.search(plain.directly, url), url)
    assert [span.call.framework for span in exported()] == ["crewai", "litellm", ""]


def test_an_installed_package_that_uses_cachewhy_is_the_application(install, url, exported):
    install("deployed.desk", f"import cachewhy{APPLICATION}").search(
        install("plain_client", LIBRARY).directly, url
    )
    assert str(exported()[0].call.stack[0]) == "deployed/desk.py:3 in search"


def test_whoever_started_a_server_is_not_in_its_requests_stacks(install, url, exported):
    library = install("plain_client", LIBRARY)

    async def serve():
        loop = asyncio.get_running_loop()
        made = loop.create_future()
        loop.call_soon(loop.create_task, library.awaited(url))
        loop.call_soon(made.set_result, None)
        await made
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(serve())
    assert exported()[0].call.stack == ()


def test_at_the_hashes_level_callers_differ_and_have_no_name(install, url, otlp_sink):
    cachewhy.instrument(endpoint=otlp_sink.url, capture="hashes")
    library, app = install("agno.run", LIBRARY), install("shop.desk", APPLICATION, "src")
    for caller in (app.search, app.billing, app.search):
        caller(library.directly, url)
    assert cachewhy.flush(30)
    first, other, again = (call.stack for call in otlp_sink.calls)
    assert first == again != other
    assert {(frame.file[0], frame.line, frame.function) for frame in first} == {("#", 0, "")}
    assert not any("code." in name for name in otlp_sink.spans[0].attributes)


def test_no_variable_is_kept_alive_by_a_task_or_a_waiting_call(ask, exported):
    class Secret:
        pass

    async def handle():
        secret = Secret()
        ask()
        return weakref.ref(secret), asyncio.create_task(asyncio.sleep(0))

    async def main():
        secret, task = await handle()
        assert secret() is None
        await task

    gc.disable()
    try:
        asyncio.run(main())
    finally:
        gc.enable()


def test_uninstrument_gives_tasks_and_threads_back(otlp_sink):
    def methods():
        return asyncio.BaseEventLoop.create_task, threading.Thread.start, ThreadPoolExecutor.submit

    before = methods()
    cachewhy.instrument(endpoint=otlp_sink.url)
    assert set(methods()).isdisjoint(before)
    cachewhy.uninstrument()
    assert methods() == before


@pytest.mark.parametrize(
    ("header", "framework"),
    [
        ("claude-cli/2.1.9 (external, cli)", "claude-code"),
        ("ai/6.0.3 ai-sdk/provider-utils/4.0.1 runtime/node.js/20", "vercel-ai"),
        ("opencode/1.2 ai-sdk/provider-utils/4.0.1", "opencode"),
        ("Agents/Python 0.30.0", "openai-agents"),
        ("OpenAI/Python 3.77.0", ""),
    ],
)
def test_a_user_agent_names_its_framework(header, framework):
    assert frameworks.of_user_agent(header) == framework


def test_tags_nest_reach_a_pool_and_are_stored_with_the_call(ask, exported, otlp_sink, tmp_path):
    with cachewhy.tags(customer=7, feature="search"), ThreadPoolExecutor(1) as pool:
        with cachewhy.tags(feature="billing", plan="pro"):
            pool.submit(ask).result()
        with cachewhy.tags(customer=None):
            pool.submit(ask).result()
    ask()
    sent = [span.call for span in exported()]
    assert [call.tags for call in sent] == [
        {"customer": "7", "feature": "billing", "plan": "pro"},
        {"feature": "search"},
        {},
    ]
    collector = Collector(tmp_path / "calls.db")
    for request in otlp_sink.requests:
        collector.post(request.body)
    stored = [(found.call.tags, found.call.stack) for found in collector.calls()]
    collector.database.close()
    assert stored == [(call.tags, call.stack) for call in sent]


def test_no_tag_can_break_the_application_or_its_span(ask, exported, absorbed):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    many = {f"tag{number}": number for number in range(20)}
    with cachewhy.tags(a=Unprintable()), cachewhy.tags(long="x" * 999, odd="a\0\ud800", **many):
        ask()
    absorbed.pop()
    found = exported()[0].call.tags
    assert (len(found), found["long"], found["odd"]) == (tags.MAX_TAGS, "x" * 120, "a\ufffd\ufffd")


def test_a_header_gives_tags(url, exported):
    headers = {"X-Cachewhy-Tags": "customer=Acme%2C Inc, feature = search,broken,"}
    httpx2.post(url, json={"model": "stub", "messages": []}, headers=headers, verify=False)
    assert exported()[0].call.tags == {"customer": "Acme, Inc", "feature": "search"}
