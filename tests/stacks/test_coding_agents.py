"""`findings`, `mcp` and the finding's page give one brief."""

import html
import json
import re
import subprocess
import sys
from contextlib import closing

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from cachewhy_cli.commands import app
from cachewhy_collector.store.database import Database
from testbed.collector import collector_process, wait_until_diagnosed
from tests.collector.recordings.kinds import lines
from tests.collector.recordings.recordings import drifting
from tests.dashboard.test_brief import DATA
from tests.support.checkout import ROOT

TOKENS = {"CACHEWHY_ADMIN_TOKEN": "a" * 20, "CACHEWHY_INGEST_TOKEN": "i" * 20}
# The example agent, on a simulated cache.
EXAMPLE = """
import json, sys, time, cachewhy, httpx2
from cachewhy_cli.demo.simulator import PrefixCache, SimulatedProvider
from examples.agent import before, script
from testbed.loopback import LoopbackServer

class Server(LoopbackServer):
    provider = SimulatedProvider(PrefixCache(block=1, minimum=0))
    def serve(self, request):
        answer = self.provider.respond(request.path, json.loads(request.body), time.time())
        request.reply(200, json.dumps(answer).encode())

cachewhy.instrument(service="example", endpoint=sys.argv[1], token=sys.argv[2])
with Server() as server, httpx2.Client(base_url=server.url, verify=False) as client:
    send = lambda body: client.post("/v1/chat/completions", json={"model": "simulated", **body})
    script.play(before.build, send)
assert cachewhy.flush(60)
"""


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    path = tmp_path_factory.mktemp("collector") / "calls.db"
    with pytest.MonkeyPatch.context() as patch:
        for name, token in TOKENS.items():
            patch.setenv(name, token)
        with collector_process(path, "--no-grpc") as url, closing(Database(path)) as database:
            program = [sys.executable, "-c", EXAMPLE, url, TOKENS["CACHEWHY_INGEST_TOKEN"]]
            subprocess.run(program, cwd=ROOT, check=True)
            wait_until_diagnosed(database)
            yield url


def findings(url, *arguments):
    return CliRunner().invoke(app, ["findings", "--endpoint", url, *arguments])


def test_an_mcp_client_goes_from_the_list_to_the_line_of_the_example(collector, tmp_path):
    (recording := tmp_path / "traffic.jsonl").write_text(lines(drifting()))
    arguments = ["-m", "cachewhy_cli", "mcp", "--endpoint", collector]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=TOKENS)

    async def converse():
        async with Client(server) as client:

            async def ask(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result.content
                return result.content[0].text

            tools = (await client.list_tools()).tools
            assert [tool.annotations.read_only_hint for tool in tools] == [True] * 5
            listed = json.loads(DATA.search(await ask("list_findings"))[2])["findings"]
            [id] = [found["id"] for found in listed if found["source"] == "Task list"]
            text = await ask("get_brief", finding_id=id)
            file, line = re.search(r"^code: (\S+):(\d+)", text, re.MULTILINE).groups()
            assert "session.tasks" in (ROOT / file).read_text().split("\n")[int(line) - 1]

            call = re.search(r"^call: (\w+)", text, re.MULTILINE)[1]
            assert "Task list" in await ask("explain_call", call_id=call)
            assert "plans" in json.loads(DATA.search(await ask("get_plan"))[2])
            assert "+ translator" in await ask("analyze_recording", paths=[str(recording)])
            assert "No finding has this id" in await ask("get_brief", True, finding_id="nothing")
            assert "Cannot read" in await ask("analyze_recording", True, paths=["missing.jsonl"])
            assert "standard input" in await ask("analyze_recording", True, paths=["-"])

    anyio.run(converse)


def test_the_terminal_lists_findings_and_prints_the_brief_that_the_page_copies(collector):
    listed = findings(collector).stdout
    id = re.search(r"^Task list \(drift, example\).*?^Id +(\w+)", listed, re.M | re.S)[1]
    assert "examples/agent/before.py:" in listed
    bearer = {"authorization": f"Bearer {TOKENS['CACHEWHY_ADMIN_TOKEN']}"}
    page = httpx2.get(f"{collector}/findings/{id}", headers=bearer, timeout=60).text
    copied = html.unescape(re.search(r"coding agent</button>.*?<code>(.*?)</code>", page, re.S)[1])
    headings = ["Place", "Evidence", "Fix", "Risk", "Proof"]
    assert re.findall(r"^## (.*)", copied, re.MULTILINE) == headings
    assert DATA.search(findings(collector, id).stdout)[0] == DATA.search(copied)[0]


def test_a_mistake_is_named(collector, nowhere):
    for arguments, message in [
        ([collector, "--admin-token", "wrong"], "set CACHEWHY_ADMIN_TOKEN"),
        ([nowhere], "Is `cachewhy serve` running?"),
        (["grpc://127.0.0.1:1"], "over HTTP"),
    ]:
        result = findings(*arguments)
        assert (result.exit_code, message in result.stderr) == (2, True)
    assert "No call matches" in findings(collector, "--service", "other").stdout
