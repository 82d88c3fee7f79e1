"""Loopback servers that keep to the protocols that Slack, PagerDuty and Opsgenie document."""

import json
import re
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

from testbed.loopback import LoopbackServer

KEY = "d" * 32


class Slack(LoopbackServer):
    """An incoming webhook."""

    def serve(self, request):
        message = json.loads(request.body)
        if request.path != "/services/TDUMMY/BDUMMY/dummy":
            return request.reply(404, b"no_service")
        if not any(message.get(part) for part in ("text", "blocks", "attachments")):
            return request.reply(400, b"no_text")
        self.requests.append(message)
        return request.reply(200, b"ok")


class Incidents(LoopbackServer):
    def __init__(self):
        super().__init__()
        # Each one's text and whether it is open, by its key.
        self.texts, self.open = {}, set()


class PagerDuty(Incidents):
    """Events API v2. It accepts a resolve for any key, and ignores one that it does not know."""

    def serve(self, request):
        event = json.loads(request.body)
        payload, action = event.get("payload", {}), event.get("event_action")
        described = (
            0 < len(payload.get("summary", "")) <= 1024
            and payload.get("source")
            and payload.get("severity") in ("critical", "error", "warning", "info")
        )
        valid = described if action == "trigger" else action == "resolve" and "dedup_key" in event
        if request.path != "/v2/enqueue" or event.get("routing_key") != KEY or not valid:
            return request.reply(400, b'{"status": "invalid event"}')
        key = event.get("dedup_key") or uuid4().hex
        if action == "trigger":
            self.texts[key] = payload["summary"]
            self.open.add(key)
        else:
            self.open.discard(key)
        return request.reply(202, json.dumps({"status": "success", "dedup_key": key}).encode())


class Opsgenie(Incidents):
    """The Alert API. It answers 202 with the id of the request, which is not that of the alert."""

    def serve(self, request):
        url, body = urlsplit(request.path), json.loads(request.body)
        if request.headers["authorization"] != f"GenieKey {KEY}":
            return request.reply(401)
        if closing := re.fullmatch("/v2/alerts/([^/]+)/close", url.path):
            if parse_qs(url.query).get("identifierType") == ["alias"]:
                self.open.discard(closing[1])
        elif url.path == "/v2/alerts" and 0 < len(body.get("message", "")) <= 130:
            self.texts[key := body.get("alias") or uuid4().hex] = body["description"]
            self.open.add(key)
        else:
            return request.reply(422)
        return request.reply(202, json.dumps({"requestId": str(uuid4())}).encode())


class Redirecting(LoopbackServer):
    def __init__(self, status):
        super().__init__()
        self._status = status

    def serve(self, request):
        if request.path == "/login":
            return request.reply(200, b"<h1>Sign in</h1>")
        return request.reply(self._status, headers={"location": "/login"})


class Trickling(LoopbackServer):
    """Its answer never pauses for long, and never ends."""

    def serve(self, request):
        request.begin(200, {"transfer-encoding": "chunked"})
        with suppress(OSError):
            while not self.released.wait(0.1):
                request.chunk(b".")
        request.close_connection = True
