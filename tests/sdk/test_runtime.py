"""Turning the SDK on and off, imports, forks and exits."""

import functools
import os
import sys
import traceback

import httpx2
import pytest

import cachewhy
from cachewhy.export.worker import Worker
from testbed.otlp_sink import wait_until

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")


def models(sink):
    return sorted(call.model for call in sink.calls)


def workers():
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return [frame for stack in stacks for frame, _ in stack if frame.f_code is Worker._run.__code__]


def test_instrumenting_again_changes_nothing(ask, exported, otlp_sink):
    send = httpx2.Client.send
    cachewhy.instrument(service="shop", endpoint=otlp_sink.url)
    cachewhy.instrument()
    ask()
    assert [received.call.service for received in exported()] == ["shop"]
    assert httpx2.Client.send is send


def test_other_settings_replace_the_first(ask, exported, otlp_sink):
    ask()
    assert len(exported()) == 1
    cachewhy.instrument(service="till", endpoint=otlp_sink.url)
    ask()
    assert [received.call.service for received in exported()] == ["shop", "till"]


def test_uninstrumenting_sends_the_rest_and_leaves_no_trace(ask, otlp_sink, monkeypatch):
    monkeypatch.setattr("cachewhy.export.worker.EXIT_SECONDS", 30)
    sends = httpx2.Client.send, httpx2.AsyncClient.send
    cachewhy.instrument(endpoint=otlp_sink.url)
    ask(model="before")
    wait_until(workers)
    cachewhy.uninstrument()
    ask(model="after")
    assert cachewhy.flush()
    assert models(otlp_sink) == ["before"]
    assert (httpx2.Client.send, httpx2.AsyncClient.send) == sends
    wait_until(lambda: not workers())


def test_another_librarys_wrapper_survives(ask, otlp_sink, monkeypatch):
    monkeypatch.setattr(httpx2.Client, "send", httpx2.Client.send)
    cachewhy.instrument(endpoint=otlp_sink.url)
    ours = httpx2.Client.send
    theirs = httpx2.Client.send = functools.wraps(ours)(lambda *a, **k: ours(*a, **k))
    cachewhy.uninstrument()
    assert httpx2.Client.send is theirs

    cachewhy.instrument(endpoint=otlp_sink.url)
    ask()
    assert cachewhy.flush(30)
    cachewhy.uninstrument()
    assert models(otlp_sink) == ["stub"]


def test_instrumenting_loads_nothing_heavy_and_starts_no_thread(run_program):
    result = run_program("""
        cachewhy.instrument()
        heavy = {"google", "requests", "httpx", "httpx2", "opentelemetry", "ssl"}
        print(heavy & set(sys.modules), len(sys._current_frames()))
    """)
    assert result.printed == "set() 1"


def test_the_off_switch_leaves_the_process_alone(ask, otlp_sink, monkeypatch):
    monkeypatch.setenv("CACHEWHY_DISABLED", "true")
    send = httpx2.Client.send
    cachewhy.instrument(endpoint=otlp_sink.url)
    ask()
    assert (cachewhy.flush(), otlp_sink.requests, httpx2.Client.send) == (True, [], send)
    monkeypatch.setenv("CACHEWHY_DISABLED", "maybe")
    with pytest.raises(ValueError, match="must be true or false"):
        cachewhy.instrument()


def test_libraries_imported_later_are_observed_and_sent_at_exit(run_program, otlp_sink):
    result = run_program("""
        cachewhy.instrument()
        ask("new", "httpx2")
        ask("old", "httpx")
        print(type(sys.modules["httpx2"].__spec__.loader).__name__)
    """)
    assert models(otlp_sink) == ["new", "old"]
    assert {call.service for call in otlp_sink.calls} == {"program"}
    assert (result.printed, result.logged) == ("SourceFileLoader", [])


def test_one_library_under_two_names_is_observed_once(run_program, otlp_sink):
    run_program("""
        import httpx2
        httpx2.alias_httpx()
        cachewhy.instrument()
        ask("aliased", "httpx")
    """)
    assert models(otlp_sink) == ["aliased"]


def test_a_stream_still_open_at_exit_is_sent(run_program, stub_provider, otlp_sink):
    stub_provider.hold_after = 1
    result = run_program("""
        import httpx2
        cachewhy.instrument()
        client = httpx2.Client(verify=False)
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        request = client.build_request("POST", url, json={"model": "stub", "stream": True})
        chunks = client.send(request, stream=True).iter_bytes()
        next(chunks)
    """)
    [call] = otlp_sink.calls
    # On Python 3.14, httpx2 complains of such a stream with or without the SDK.
    ours = [line for line in result.logged if line.startswith("cachewhy")]
    assert (call.abandoned, call.usage.cache_read_tokens, ours) == (True, 1000, [])


def test_the_worker_gives_way_between_calls_without_being_made_to(run_program):
    result = run_program("""
        import time
        from cachewhy.export import worker
        from cachewhy.capture.observation import Observation
        exchange, read = Observation.exchange, []

        def compute(observation):
            sum(range(300_000))
            read.append(observation)
            return exchange(observation)

        Observation.exchange, worker.INTERVAL_SECONDS = compute, 3600
        cachewhy.instrument(capture="hashes")
        ask()
        cachewhy.flush(30)
        read.clear()
        for _ in range(20):
            ask()
        sys.setswitchinterval(3600)
        worker.READ_BYTES = 0
        ask()
        seen = set()
        while len(read) < 21:
            seen.add(len(read))
            time.sleep(0.0001)
        print(len(seen))
    """)
    # Otherwise the application would see none of the calls read, and next all of them.
    assert int(result.printed) > 2


@needs_fork
def test_a_forked_child_sends_its_own_calls_and_outlines(run_program, otlp_sink):
    result = run_program("""
        cachewhy.instrument()
        ask("sent")
        cachewhy.flush(30)
        ask("queued")
        if os.fork() == 0:
            ask("child")
            sys.exit()
        os.wait()
    """)
    outlined = sorted((s.call.model, len(s.outlines.segments)) for s in otlp_sink.spans)
    assert (outlined, result.logged) == ([("child", 1), ("queued", 0), ("sent", 1)], [])
    assert len({received.otlp.trace_id for received in otlp_sink.spans}) == 3


@needs_fork
def test_a_fork_while_the_worker_is_importing_is_safe(run_program, otlp_sink):
    result = run_program("""
        import threading, time

        class SlowImport:
            def find_spec(self, name, *args):
                if name == "cachewhy.export.sent":
                    reached.set()

        reached = threading.Event()
        sys.meta_path.insert(0, SlowImport())
        cachewhy.instrument()
        import httpx2
        threading.Thread(target=ask, args=["parent"]).start()
        reached.wait()
        if os.fork() == 0:
            ask("child")
            cachewhy.flush(30)
            os._exit(0)
        os.wait()
    """)
    assert (models(otlp_sink), result.logged) == (["child", "parent"], [])


@needs_fork
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_multiprocessing_child_sends_its_calls_at_exit(method, run_program, otlp_sink):
    result = run_program(f"""
        import multiprocessing
        cachewhy.instrument()
        if __name__ == "__main__":
            child = multiprocessing.get_context({method!r}).Process(target=ask, args=["child"])
            child.start()
            child.join()
    """)
    assert (models(otlp_sink), result.logged) == (["child"], [])


def test_anthropics_own_tracing_works_alongside(run_program, otlp_sink, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_OPEN_TELEMETRY")
    result = run_program("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        cachewhy.instrument()
        import anthropic

        exporter, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        request = {"model": "stub", "max_tokens": 9, "messages": [], "stream": True}
        list(anthropic.Anthropic().messages.create(**request))
        cachewhy.flush(30)
        [theirs] = exporter.get_finished_spans()
        print(f"{theirs.context.trace_id:032x}")
    """)
    [received] = otlp_sink.spans
    assert (received.otlp.trace_id.hex(), received.call.abandoned) == (result.printed, False)
    assert result.logged == []
