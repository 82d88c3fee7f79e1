"""However a process ends itself, its calls are sent and it ends as it would have."""

import os
import pickle
import signal
import time

import pytest

import cachewhy

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="These are the exits of POSIX.")


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(3)", 3),
        ("os._exit(3)", 3),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
    ],
)
def test_calls_are_sent_before_the_end(ending, status, run_program, otlp_sink):
    result = run_program(f"import signal; cachewhy.instrument(); ask(); {ending}", status)
    assert (len(otlp_sink.calls), result.logged) == (1, [])


def test_sigterm_still_ends_a_process_that_is_busy_in_c(run_program):
    program = """
        import signal, subprocess
        cachewhy.instrument()
        ask()
        subprocess.Popen(["sh", "-c", "sleep 0.1; kill $PPID"])
        sum(range(10**15))
    """
    assert run_program(program, -signal.SIGTERM).logged == []


def test_the_manuals_handler_saves_the_last_calls_from_sigterm(run_program, otlp_sink):
    program = """
        import signal, subprocess, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        cachewhy.instrument()
        ask()
        subprocess.Popen(["sh", "-c", "kill $PPID"])
        time.sleep(30)
    """
    run_program(program, 143)
    assert len(otlp_sink.calls) == 1


def test_a_signal_that_is_handled_leaves_open_streams_alone(run_program, otlp_sink):
    run_program("""
        import httpx2, signal
        cachewhy.instrument()
        signal.signal(signal.SIGTERM, lambda *_: None)
        body = {"model": "stub", "stream": True}
        with httpx2.stream("POST", os.environ["CHAT_URL"], json=body, verify=False) as response:
            signal.raise_signal(signal.SIGTERM)
            os.kill(os.getpid(), 0)
            response.read()
    """)
    assert [call.abandoned for call in otlp_sink.calls] == [False]


@pytest.mark.parametrize("scheme", ["http", "grpc"])
def test_the_exporter_can_be_loaded_while_the_interpreter_exits(scheme, run_program, nowhere):
    result = run_program(f"""
        import atexit
        cachewhy.instrument(endpoint={nowhere.replace("http", scheme)!r})
        atexit.register(lambda: (ask(), cachewhy.flush(30)))
    """)
    assert "cannot be reached" in result.logged[0]


@pytest.mark.parametrize("collector", ["down", "hanging"])
def test_an_exit_in_an_outage_is_quick_and_counts_the_lost_calls(
    collector, run_program, otlp_sink, nowhere
):
    otlp_sink.hangs = True
    result = run_program(f"""
        import atexit, time
        atexit.register(lambda: print(time.time()))  # It runs after the SDK's handler.
        worker.EXIT_SECONDS = USUAL_EXIT_SECONDS
        cachewhy.instrument(endpoint={otlp_sink.url if collector == "hanging" else nowhere!r})
        for _ in range(3):
            ask()
        print(time.time())
    """)
    began, let_go = map(float, result.printed.split())
    # Two seconds, and as much again for a busy machine.
    assert let_go - began < 4
    # Nor does the process wait for its request, which may take ten.
    assert time.time() - began < 9
    assert "has not taken 3 of 3 calls" in result.logged[-1]


def test_the_wrapped_exits_can_be_pickled_and_are_put_back(otlp_sink):
    plain = os._exit, os.kill, signal.raise_signal
    cachewhy.instrument(endpoint=otlp_sink.url)
    assert pickle.loads(pickle.dumps(os._exit)) is os._exit
    cachewhy.uninstrument()
    assert (os._exit, os.kill, signal.raise_signal) == plain
