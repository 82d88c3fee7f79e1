"""The ways by which a call reaches a verdict. Each test here takes all of them."""

import base64
import json
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx2
import pytest

import cachewhy
from cachewhy.model.call import Usage
from cachewhy_collector.recordings.analysis import analyze
from testbed.collector import Collector
from testbed.loopback import LoopbackServer
from testbed.proxy import proxy_process


class Tape(LoopbackServer):
    """Relays requests and writes them down, as a debugging proxy does."""

    def __init__(self, upstream):
        super().__init__()
        self.upstream = upstream

    def serve(self, request):
        url, started = self.upstream + request.path, time.time()
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        answer = httpx2.request(
            request.command, url, content=request.body, headers=headers, verify=False
        )
        seen = SimpleNamespace(method=request.command, url=url, body=request.body, started=started)
        self.requests.append((seen, answer))
        kind = {"content-type": answer.headers["content-type"]}
        request.reply(answer.status_code, answer.content, kind)

    def recording(self):
        return "\n".join(json.dumps(_record(*pair)) for pair in self.requests)

    def har(self):
        return json.dumps({"log": {"entries": [_entry(*pair) for pair in self.requests]}})


def _record(request, answer):
    record = {"url": request.url, "time": request.started, "response_body": answer.text}
    if request.body.startswith(b"{"):
        record["request_body"] = request.body.decode()
    elif request.body:
        record["request_body_base64"] = base64.b64encode(request.body).decode()
    return record | {"status": answer.status_code}


def _entry(request, answer):
    body = {"text": base64.b64encode(request.body).decode(), "encoding": "base64"}
    return {
        "startedDateTime": datetime.fromtimestamp(request.started, UTC).isoformat(),
        "request": {"method": request.method, "url": request.url, "postData": body},
        "response": {"status": answer.status_code, "content": {"text": answer.text}},
    }


class Way:
    """`to(upstream)` gives the URL for a client. `verdicts()` then gives each cause and usage."""

    def __init__(self, name, sink, folder):
        self.name, self.sink, self.folder = name, sink, folder
        self.running = ExitStack()

    def to(self, upstream):
        if self.name == "sdk":
            cachewhy.instrument(service="shop", endpoint=self.sink.url)
            self.running.callback(cachewhy.uninstrument)
            self.running.callback(cachewhy.flush, 30)
            return upstream
        if self.name == "proxy":
            proxy = proxy_process(upstream, self.sink.url, "--service", "shop")
            return self.running.enter_context(proxy).url
        self.tape = self.running.enter_context(Tape(upstream))
        return self.tape.url

    def verdicts(self):
        self.running.close()
        return self._collected() if self.name in ("sdk", "proxy") else self._analyzed()

    def _collected(self):
        collector = Collector(self.folder / "calls.db")
        with closing(collector.database):
            for request in self.sink.requests:
                assert collector.post(request.body).status_code == 200
                collector.settle()
            return [(stored.verdict.cause, stored.call.usage) for stored in collector.calls()]

    def _analyzed(self):
        path = self.folder / "traffic.json"
        path.write_text(getattr(self.tape, self.name)())
        report = analyze([path])
        assert report.skipped == []
        return [
            (call.cause, Usage(*(getattr(call, name) for name in Usage.__struct_fields__)))
            for call in report.calls
        ]


@pytest.fixture(params=["sdk", "proxy", "recording", "har"])
def way(request, otlp_sink, tmp_path):
    way = Way(request.param, otlp_sink, tmp_path)
    with way.running:
        yield way
