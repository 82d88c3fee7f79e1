"""gevent may patch the process before or after the SDK is imported, turned on, or at work."""

import pytest

from testbed.otlp_sink import OtlpSink
from tests.support.grpc_sink import GrpcSink
from tests.support.tls import make_certificate, with_tls

PATCH = "from gevent import monkey; monkey.patch_all()"
ORDERS = {
    "first": (PATCH, "", ""),
    "after instrument": ("", PATCH, ""),
    "after a call": ("", "", PATCH),
}


@pytest.fixture(params=ORDERS)
def run_patched(request, run_program, tmp_path, monkeypatch):
    first, second, third = ORDERS[request.param]
    (tmp_path / "sitecustomize.py").write_text(first)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    # gevent's own complaint that the HTTP client has imported `ssl` by then.
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:Monkey-patching ssl")
    opening = f"""
        cachewhy.instrument()
        {second}
        ask("first")
        assert cachewhy.flush(30)
        {third}
        import gevent
        """
    return lambda code: run_program(opening + code)


def test_greenlets_and_a_forked_child_send_their_calls(run_patched, otlp_sink):
    result = run_patched("""
        gevent.joinall([gevent.spawn(ask, "greenlet") for _ in range(2)], raise_error=True)
        if os.fork() == 0:
            gevent.spawn(ask, "child").get()
            sys.exit()
        os.waitpid(-1, 0)
    """)
    models = sorted(call.model for call in otlp_sink.calls)
    assert (models, result.logged) == (["child", "first", "greenlet", "greenlet"], [])


def test_an_outage_is_logged_beside_greenlets_that_log(run_patched, nowhere):
    result = run_patched(f"""
        import logging

        class Slow(logging.Handler):
            def emit(self, record):
                gevent.sleep(0.001)
                if record.name == "cachewhy":
                    print(record.getMessage())

        def chatter():
            for _ in range(100):
                logging.warning("Hello")

        logging.root.addHandler(Slow())
        cachewhy.instrument(endpoint={nowhere!r})
        ask()
        gevent.joinall([gevent.spawn(chatter), gevent.spawn(cachewhy.flush, 30)], raise_error=True)
    """)
    outage, loss = result.printed.splitlines()
    assert ("cannot be reached" in outage, "1 of 1" in loss, result.logged) == (True, True, [])


def test_a_signal_handler_in_the_hub_can_flush_and_exit(run_patched, otlp_sink):
    run_patched("""
        import signal
        signal.signal(signal.SIGALRM, lambda *_: (cachewhy.flush(30), os._exit(0)))
        ask("second")
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        gevent.sleep(30)
        sys.exit(1)
    """)
    assert len(otlp_sink.calls) == 2


def test_calls_go_over_tls_though_urllib3_was_imported_early(run_patched, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(make_certificate(tmp_path) / "own.pem"))
    with with_tls(OtlpSink(), tmp_path) as sink:
        sink.headers = {"connection": "close"}
        monkeypatch.setenv("CACHEWHY_ENDPOINT", sink.url)
        result = run_patched("gevent.spawn(ask, 'greenlet').get()")
    assert ([call.model for call in sink.calls], result.logged) == (["first", "greenlet"], [])


def test_calls_go_over_grpc(run_patched, monkeypatch):
    with GrpcSink() as sink:
        monkeypatch.setenv("CACHEWHY_ENDPOINT", sink.url)
        result = run_patched("gevent.spawn(ask, 'greenlet').get()")
    assert ([call.model for call in sink.calls], result.logged) == (["first", "greenlet"], [])


def test_greenlets_run_while_the_sdk_computes_and_a_flush_waits(run_patched, otlp_sink):
    result = run_patched("""
        from cachewhy.capture.observation import Observation
        exchange, steps = Observation.exchange, []

        def compute_until_a_greenlet_has_run(observation):
            steps.append("computing")
            while "greenlet" not in steps:
                pass
            return exchange(observation)

        def greenlet():
            while not steps:
                gevent.sleep(0.001)
            steps.append("greenlet")

        Observation.exchange = compute_until_a_greenlet_has_run
        ask("second")
        gevent.spawn(greenlet)
        print(cachewhy.flush(30))
    """)
    assert (result.printed, len(otlp_sink.calls), result.logged) == ("True", 2, [])
