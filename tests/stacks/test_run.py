"""`cachewhy run` around real programs. Every upstream is on loopback."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx2
import pytest

from testbed.otlp_sink import wait_until
from tests.stacks.test_node import MODULES
from tests.support.programs import require_program
from tests.support.stub_provider import StubProvider

RUN = [sys.executable, "-m", "cachewhy_cli", "run"]
ASK = """
import os, httpx2
def ask(system="Be brief."):
    body = {"model": "stub", "messages": [{"role": "system", "content": system}]}
    httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, verify=False)
"""
FETCH = """
const ask = (url) => fetch(url, {method: "POST", body: JSON.stringify(
  {model: "stub", messages: [{role: "user", content: "Hi"}]})}).then((r) => r.text());
await ask(`${process.env.OPENAI_BASE_URL}/chat/completions`);
await ask(`${process.env.ANTHROPIC_BASE_URL}/v1/messages`);
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, stub_provider, nowhere):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CACHEWHY_ENDPOINT")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{stub_provider.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", stub_provider.url)
    for name in ("GOOGLE_GEMINI_BASE_URL", "GROQ_BASE_URL"):
        monkeypatch.setenv(name, nowhere)


@pytest.fixture
def agents(engine, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{engine}/v1")
    for name in ("python_app", "node_app"):
        shutil.copytree(Path(__file__).with_name(name), tmp_path, dirs_exist_ok=True)
    (tmp_path / "node_modules").symlink_to(MODULES)


def run(*arguments, **options):
    return subprocess.run([*RUN, *arguments], capture_output=True, text=True, timeout=90, **options)


def python(code):
    Path("program.py").write_text(ASK + code)
    return "--", sys.executable, "program.py"


def report(*arguments):
    done = run("--json", "--output", "report.json", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(Path("report.json").read_text())


def test_a_python_agents_drift_is_located_and_fails_the_gate(agents):
    done = run("--fail-on", "drift", "--", sys.executable, "agent.py")
    assert (done.returncode, done.stdout) == (1, "done\n")
    assert "Progress › Tasks done" in done.stderr
    assert "agent.py:14" in done.stderr


def test_a_node_agents_drift_is_located(agents):
    Path("agent.py").unlink()  # It has the same line.
    found = report("--", require_program("node"), "main.mjs", "Ada")
    [finding] = found["findings"]
    assert (len(found["calls"]), finding["locations"]) == (5, ["main.mjs:9"])


def test_python_needs_no_cachewhy_in_its_own_environment(tmp_path):
    venv.create("own")
    ours = Path(sysconfig.get_path("purelib"))
    theirs = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "own"}))
    for entry in ours.iterdir():
        if not re.search(r"cachewhy|msgspec|xxhash|opentelemetry|\.pth", entry.name):
            (theirs / entry.name).symlink_to(entry)
    (theirs / "sitecustomize.py").write_text("import os; os.environ['CUSTOMIZED'] = 'yes'")
    python(f"ask(); assert os.environ['OPENAI_BASE_URL'] == {os.environ['OPENAI_BASE_URL']!r}\n")
    with Path("program.py").open("a") as program:
        program.write("assert os.environ['CUSTOMIZED']")
    assert len(report("--", "own/bin/python", "program.py")["calls"]) == 1


def test_each_provider_has_its_own_upstream_and_each_call_counts_once(stub_provider, monkeypatch):
    Path("child.mjs").write_text(FETCH)
    start = f"subprocess.run([{require_program('node')!r}, 'child.mjs'], env=dict(os.environ))"
    with StubProvider() as other:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{other.url}/anthropic")
        found = report(*python(f"import subprocess; ask(); {start}; os.system('node child.mjs')"))
    assert [request.path for request in other.requests] == ["/anthropic/v1/messages"] * 2
    assert [request.path for request in stub_provider.requests] == ["/v1/chat/completions"] * 3
    assert len(found["calls"]) == 5


@pytest.mark.parametrize("options", [(), ("--proxy",)])
def test_a_program_that_instruments_itself_counts_each_call_once(options):
    program = python("import cachewhy; cachewhy.instrument(service='shop'); ask()")
    assert len(report(*options, *program)["calls"]) == 1


def test_input_output_and_status_pass_through_and_silence_is_explained():
    done = run("sh", "-c", "cat; echo oops >&2; exit 7", input="hello")
    assert (done.returncode, done.stdout) == (7, "hello")
    assert done.stderr.startswith(
        "oops\ncachewhy saw no LLM call, and the program failed with status 7"
    )
    assert "OPENAI_BASE_URL" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["true"], 0), (["--fail-on", "drift", "true"], 1), (["./missing"], 127)],
)
def test_the_status_without_a_call(arguments, status):
    assert run(*arguments).returncode == status


def test_a_wrong_option_stops_it_before_the_program_starts():
    done = run("--output", "no/such/folder", "--", "touch", "started")
    assert (done.returncode, Path("started").exists()) == (2, False)


def test_a_finding_without_a_line_of_its_own_says_that_it_gives_the_call(agents):
    program = "for n in range(3): ask(os.urandom(8).hex() + chr(10) * 2 + os.environ['RULES'])"
    rules = " ".join(f"Rule {letter} holds." for letter in "abcdefghijklmnopqrstuvwxyz" * 4)
    done = run(*python(program), env=os.environ | {"RULES": rules, "COLUMNS": "200"})
    assert "in ask, where the call is made" in done.stderr


def test_a_fix_string_that_matches_nothing_is_reported():
    done = run("--fix", "append=Tickets", *python("for _ in range(5): ask()"))
    assert "“append=Tickets” has changed none of the latest 5 calls" in done.stderr


def test_a_run_without_a_call_keeps_the_saved_one():
    Path("before.jsonl").write_text("kept")
    run("--save", "before.jsonl", *python("pass"))
    assert Path("before.jsonl").read_text() == "kept"


def test_a_signal_ends_the_program_and_the_report_still_comes():
    command = [*RUN, *python("ask(); print(os.environ['CACHEWHY_SPOOL'], flush=True); input()")]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        spool = Path(process.stdout.readline().strip())
        wait_until(lambda: spool.exists() and spool.stat().st_size)
        process.terminate()
        assert "1 call" in process.stderr.read()
    assert process.returncode == -signal.SIGTERM


def test_ctrl_c_at_a_terminal_reaches_the_program_once():
    counting = """
import signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print("ready", sys.stdin.isatty())
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(40 + len(seen))
"""
    ours, theirs = pty.openpty()
    login = f"import os, sys; os.login_tty({theirs}); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", login, *RUN, *python(counting)]
    with subprocess.Popen(command, pass_fds=[theirs]) as process, os.fdopen(ours, "r+b", 0) as tty:
        assert tty.readline().strip() == b"ready True"
        tty.write(b"\x03")
        assert process.wait(30) == 41
    os.close(theirs)


def test_a_collector_gets_the_calls_and_none_of_the_users_text(otlp_sink):
    program = python("import sys; ask(f'## Notes for {sys.argv[1]}\\nLikes {sys.argv[1]}.')")
    assert len(report("--endpoint", otlp_sink.url, "--save", "kept", *program, "Ada")["calls"]) == 1
    [span] = otlp_sink.spans
    assert "Notes for …" in str(span.outlines)
    assert "Ada" not in str(span.outlines)


def test_a_saved_run_is_compared_with_the_next(agents):
    report("--save", "before.jsonl", "--", sys.executable, "agent.py")
    agent = Path("agent.py")
    agent.write_text(agent.read_text().replace("system(turn)", "system(0)"))
    done = run("--before", "before.jsonl", "--markdown", "--", sys.executable, "agent.py")
    assert re.search(r"\| Progress.*\| gone \|", done.stdout)


@pytest.mark.parametrize("program", [(sys.executable, "agent.py"), ("node", "main.mjs", "Ada")])
def test_a_fix_is_applied_to_the_unchanged_program(agents, program):
    found = report("--fix", "append=Progress", "--", *program)
    assert (found["findings"], found["hit_rate"] > 0.7) == ([], True)


def test_the_dashboard_stays_open_afterwards(agents):
    command = [*RUN, "--dashboard", "--port", "0", "--", sys.executable, "agent.py"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if "Dashboard: " in line).split()[-1]
            wait_until(lambda: "Tasks done" in httpx2.get(f"{url}/findings", timeout=60).text, 0.2)
        finally:
            process.terminate()
    assert process.returncode == 0
