"""Measures what the proxy adds to the time to first byte: python -m tests.proxy.first_byte"""

import json
import os
import statistics
import time
from contextlib import closing
from http.client import HTTPConnection

from tests.proxy.running import proxy_process
from tests.support.otlp_sink import OtlpSink
from tests.support.stub_provider import StubProvider

CALLS, WARM_UP = 300, 20


def first_byte_ms(connection, body):
    began = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    response = connection.getresponse()
    response.read(1)
    elapsed = time.perf_counter() - began
    response.read()
    return 1000 * elapsed


def main():
    os.environ["CACHEWHY_HASH_KEY"] = "for this measurement only"
    with StubProvider() as stub, OtlpSink() as sink, proxy_process(stub.url, sink.url) as proxy:
        direct, proxied = (HTTPConnection(s.url.removeprefix("http://")) for s in (stub, proxy))
        with closing(direct), closing(proxied):
            for kilobytes in (1, 100, 800):
                messages = kilobytes * [{"role": "user", "content": 194 * "word "}]
                body = json.dumps({"model": "stub", "stream": True, "messages": messages}).encode()
                added = [
                    first_byte_ms(proxied, body) - first_byte_ms(direct, body)
                    for _ in range(WARM_UP + CALLS)
                ][WARM_UP:]
                median, p95 = statistics.median(added), statistics.quantiles(added, n=20)[-1]
                print(f"{kilobytes} kB: median {median:.1f} ms, 95th percentile {p95:.1f} ms")
                stub.requests.clear()


if __name__ == "__main__":
    main()
