"""Hosts that share nothing but the ingest token."""

import json
import secrets
import subprocess
import sys
from contextlib import closing

import pytest

from cachewhy.settings import Settings, hash_key
from cachewhy_collector.store.database import Database
from testbed.collector import collector_process, stored_calls, wait_until_diagnosed
from testbed.loopback import LoopbackServer

HOSTS = 6
APPLICATION = """
import json, sys, httpx2, cachewhy
service, url, requests = sys.argv[1:]
cachewhy.instrument(service=service)
for request in json.loads(requests):
    httpx2.post(f"{url}/v1/chat/completions", json=request, verify=False)
assert cachewhy.flush(30)
"""


def request(turn):
    """One conversation, whose system prompt changes at every other turn."""
    system = f"# Tasks\n{turn // 2} are open.\n\n# Rules\n" + "Be brief and kind. " * 500
    history = [{"role": ("user", "assistant")[n % 2], "content": f"Line {n}."} for n in range(11)]
    messages = [{"role": "system", "content": system}, *history[: 2 * turn + 1]]
    return {"model": "gpt-4o", "messages": messages}


class Provider(LoopbackServer):
    def serve(self, request):
        turn = len(json.loads(request.body)["messages"]) // 2 - 1
        usage = {"prompt_tokens": 2500 + 20 * turn, "completion_tokens": 5}
        usage["prompt_tokens_details"] = {"cached_tokens": 2432 * (turn % 2)}
        request.reply(200, json.dumps({"usage": usage}).encode())


@pytest.mark.slow
def test_six_hosts_give_the_verdicts_of_one_and_store_no_secret(tmp_path, monkeypatch):
    token = secrets.token_urlsafe()
    monkeypatch.setenv("CACHEWHY_INGEST_TOKEN", token)
    monkeypatch.setenv("CACHEWHY_ADMIN_TOKEN", secrets.token_urlsafe())
    path, homes = tmp_path / "calls.db", []

    def host(service, turns):
        homes.append(home := tmp_path / f"home{len(homes)}")
        home.mkdir()
        environment = {"HOME": str(home), "CACHEWHY_ENDPOINT": url, "CACHEWHY_TOKEN": token}
        arguments = service, provider.url, json.dumps([request(turn) for turn in turns])
        command = [sys.executable, "-c", APPLICATION, *arguments]
        subprocess.run(command, env=environment, cwd=home, check=True, timeout=60)

    def verdicts(service):
        return [(s.verdict.cause, s.verdict.lost_tokens) for s in stored_calls(database, service)]

    with Provider() as provider, collector_process(path) as url:
        host("one", range(HOSTS))
        for turn in range(HOSTS):
            host("fleet", [turn])
        with closing(Database(path)) as database:
            wait_until_diagnosed(database)
            one, fleet = verdicts("one"), verdicts("fleet")
            stored = b"".join(file.read_bytes() for file in tmp_path.glob("calls.db*"))

    assert [cause for cause, _ in one] == ["cold", "hit", "drift", "hit", "drift", "hit"]
    assert fleet == one
    key = hash_key.load(Settings.read(token=token))
    assert not any(secret in stored for secret in (token.encode(), key, key.hex().encode()))
