"""Node's openai package, through the proxy, to a real engine and a real collector."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from cachewhy.model.outline import Location
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.sums import queries
from testbed.collector import collector_process, stored_calls, wait_until_diagnosed
from testbed.proxy import proxy_process
from tests.support.checkout import ROOT
from tests.support.programs import require_program
from tests.support.snippets import EXAMPLE, every_snippet

MODULES = ROOT / ".tools/node/node_modules"


def test_every_typescript_snippet_parses():
    """They have no types in them, so Node reads them as they are."""
    snippets = every_snippet(replace(EXAMPLE, site=Location("app.ts", 1)))
    script = """
        const AsyncFunction = (async () => {}).constructor;
        for (const code of JSON.parse(require("fs").readFileSync(0))) new AsyncFunction(code);
    """
    command = [require_program("node"), "-e", script]
    subprocess.run(command, input=json.dumps(list(snippets)), text=True, check=True)
    assert len(snippets) > 50


def test_the_drifting_section_is_named_and_located(engine, tmp_path):
    node = require_program("node")
    if not (MODULES / "openai").is_dir():
        pytest.skip("Node's openai package is not installed. Run `make test-stacks`.")
    app = shutil.copytree(Path(__file__).with_name("node_app"), tmp_path / "app")
    (app / "node_modules").symlink_to(MODULES)
    path = tmp_path / "spans.db"
    with collector_process(path) as collector, closing(Database(path)) as database:
        with proxy_process(engine, collector, "--code", app, "--service", "clerk") as proxy:
            environment = os.environ | {"OPENAI_BASE_URL": f"{proxy.url}/v1"}
            printed = subprocess.check_output([node, "main.mjs", "Ada"], cwd=app, env=environment)
        wait_until_diagnosed(database)
        calls = [stored.call for stored in stored_calls(database, "clerk")]
        with database.read() as connection:
            [finding] = queries.findings_in(connection, queries.Scope(), Rules())
    counts = [[call.usage.prompt_tokens, call.usage.cache_read_tokens] for call in calls]
    assert counts == json.loads(printed)
    assert (finding.cause, finding.source, finding.calls) == ("drift", "Progress › Tasks done", 4)
    assert finding.locations == ["main.mjs:9"]
