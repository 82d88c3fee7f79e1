"""Real servers are stopped with SIGTERM amid calls, which a real collector must then hold."""

import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import openai
import pytest

from cachewhy_collector.store.database import Database
from testbed.collector import collector_process, stored_calls
from testbed.otlp_sink import wait_until
from tests.support.stub_provider import USAGE

APPLICATION = Path(__file__).parent / "served_app"
GUNICORN = "gunicorn shop:wsgi --bind fd://{fd} --no-control-socket --log-level warning"
WORKERS = {
    "sync": "--workers 2",
    "threads": "--threads 2",
    "gevent": "--worker-class gevent",
}
UVICORN = "uvicorn shop:asgi --fd {fd} --lifespan off --log-level warning"
# Each command, and how it ends on SIGTERM.
SERVERS = {
    **{name: (f"{GUNICORN} {options}", 0) for name, options in WORKERS.items()},
    **{f"{name}, preload": (f"{GUNICORN} {o} --preload", 0) for name, o in WORKERS.items()},
    "uvicorn": (UVICORN, -signal.SIGTERM),
}
EARLY, LATE = ["a", "b"], ["c", "d"]


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    path = tmp_path_factory.mktemp("collector") / "calls.db"
    with collector_process(path) as url, closing(Database(path)) as database:
        yield SimpleNamespace(url=url, database=database)


@pytest.fixture
def shop(collector, stub_provider, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP", tmp_path.name)
    monkeypatch.setenv("PYTHONPATH", str(APPLICATION))
    monkeypatch.setenv("CACHEWHY_ENDPOINT", collector.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{stub_provider.url}/v1")
    with openai.OpenAI() as client:
        chunks = client.chat.completions.create(model="stub", messages=[], stream=True)
        plain_answer = "\n".join(chunk.to_json() for chunk in chunks)
    stub_provider.requests.clear()

    @contextmanager
    def running(command, status, **options):
        log = tmp_path / "log"
        with log.open("w") as file:
            command = [sys.executable, "-m", *command.split()]
            options |= {"cwd": tmp_path, "stdout": file, "stderr": file, "start_new_session": True}
            process = subprocess.Popen(command, **options)
        try:
            yield process
            assert process.wait(30) == status
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            print(log.read_text())
        assert not any(word in log.read_text() for word in ("Traceback", "cachewhy "))

    def stop_amid_calls(process):
        wait_until(lambda: len(stub_provider.requests) == len(EARLY + LATE))
        process.terminate()
        # So that the calls end during the shutdown. Had it not begun, the test would still pass.
        time.sleep(0.3)
        stub_provider.released.set()

    def check(answers):
        assert answers == [plain_answer] * len(EARLY + LATE)
        calls = [stored.call for stored in stored_calls(collector.database, tmp_path.name)]
        assert sorted(call.model for call in calls) == EARLY + LATE
        assert {(call.usage, call.abandoned) for call in calls} == {(USAGE["chat"], False)}

    return SimpleNamespace(running=running, stop_amid_calls=stop_amid_calls, check=check)


@pytest.mark.parametrize("server", SERVERS)
def test_a_web_server_loses_no_call(server, shop, stub_provider):
    command, status = SERVERS[server]
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"

        def get(model):
            return httpx2.get(f"{url}/{model}", timeout=30, verify=False).text

        with shop.running(command.format(fd=fd), status, pass_fds=[fd]) as process:
            early = list(pool.map(get, EARLY))
            stub_provider.hold_after = 1
            late = pool.map(get, LATE)
            shop.stop_amid_calls(process)
        shop.check([*early, *late])


def test_a_celery_worker_loses_no_call(shop, stub_provider, tmp_path, monkeypatch):
    from celery import Celery

    (tmp_path / "queue").mkdir()
    monkeypatch.chdir(tmp_path)
    client = Celery(broker="filesystem://")
    client.conf.broker_transport_options = {"data_folder_in": "queue", "data_folder_out": "queue"}
    answers = [tmp_path / f"{model}.answer" for model in EARLY + LATE]

    with shop.running("celery --app tasks worker --pool prefork --concurrency 2", 0) as process:
        for model in EARLY:
            client.send_task("tasks.ask", [model])
        wait_until(lambda: all(path.exists() for path in answers[: len(EARLY)]))
        stub_provider.hold_after = 1
        for model in LATE:
            client.send_task("tasks.ask", [model])
        shop.stop_amid_calls(process)
    shop.check([path.read_text() for path in answers])
