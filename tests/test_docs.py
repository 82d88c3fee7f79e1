"""The manual's examples run, its links lead somewhere, and it names what the product has."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import pytest
from typer.main import get_command

import cachewhy
from cachewhy.settings import variables
from cachewhy_cli.commands import app
from cachewhy_collector.alerts.settings import AlertSettings
from cachewhy_collector.diagnosis.rules import Rule, Rules
from cachewhy_collector.diagnosis.verdict import Cause, Fix
from tests.support.checkout import ROOT

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("examples/*.md")])
COMMANDS = get_command(app).commands
ARGUMENTS = inspect.signature(cachewhy.instrument).parameters
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
VARIABLE = re.compile(r"CACHEWHY_[A-Z_]+\b")
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples(page, language):
    return [code for kind, code in FENCED.findall(text_of(page)) if kind == language]


def sections(page):
    """The text under each heading, by the anchor that GitHub gives it."""
    _, *parts = re.split(r"^#+ (.*)$", FENCED.sub("", text_of(page)), flags=re.MULTILINE)
    pairs = list(pairwise(parts))[::2]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"): text for title, text in pairs}


def rows(text):
    return [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| ")]


def terms(text, column=0):
    return {term for row in rows(text) for term in re.findall(r"`(.+?)`", row[column])}


def options(command):
    return {p.opts[0]: p for p in COMMANDS[command].params if p.opts[0].startswith("--")}


REFERENCE = sections(DOCS / "settings.md")


@each([page for page in PAGES if examples(page, "python")])
def test_a_pages_python_examples_run(
    page, stub_provider, otlp_sink, tmp_path, monkeypatch, request
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CACHEWHY_ENDPOINT", otlp_sink.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{stub_provider.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", stub_provider.url)
    monkeypatch.setitem(sys.modules, "manual", manual := ModuleType("manual"))
    # What the examples take the reader's application to have.
    scope = vars(manual)
    scope |= {"cachewhy": cachewhy, "RULES": "Be brief.\n", "render_tasks": lambda: "- Ship it"}
    if any("prompt_cache" in code for code in examples(page, "python")):
        scope["prompt_cache"] = request.getfixturevalue("prompt_cache")
    for number, code in enumerate(examples(page, "python"), 1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), scope)
        for test in re.findall(r"^def (test_\w+)", code, re.MULTILINE):
            scope[test](scope["prompt_cache"])


def test_the_sample_record_is_a_call_with_usage(analyze):
    [record] = examples(DOCS / "analyze.md", "json")
    totals = json.loads(analyze([json.loads(record)], "--json").out)["totals"]
    assert (totals["calls"], totals["prompt_tokens"]) == (1, 8)


@pytest.mark.slow
def test_the_guides_runs_print_what_it_and_the_readme_show(tmp_path):
    guide, shop = DOCS / "guide.md", shutil.copytree(ROOT / "examples" / "shop", tmp_path / "shop")
    runs = [script for script in examples(guide, "sh") if script.startswith("cachewhy run")]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    done = subprocess.run(
        ["sh", "-ec", "".join(runs)],
        cwd=shop,
        env=os.environ | {"PATH": path, "CACHEWHY_ENDPOINT": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    printed = " ".join(done.stderr.split())
    shown = "".join([*examples(guide, "text"), *examples(ROOT / "README.md", "text")])
    assert [line for line in shown.splitlines() if " ".join(line.split()) not in printed] == []


def test_the_example_of_cache_rules_is_valid():
    [example] = examples(DOCS / "cache-rules.md", "toml")
    assert Rules(example).find("llm.internal", "qwen3").block_tokens == 1600


@each(PAGES)
def test_every_command_line_that_is_shown_exists(page):
    shown = "\n".join([*examples(page, "sh"), *re.findall(r"`(cachewhy [^`]*)`", text_of(page))])
    for command, rest in re.findall(r"cachewhy ([a-z][a-z-]*)([^#&|\n]*)", shown):
        assert command in COMMANDS
        assert set(OPTION.findall(rest)) <= set(options(command))


@each(PAGES)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"]\((?!https?:)(.*?)\)", FENCED.sub("", text_of(page))):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in sections(linked), target


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?]\(docs/(.*?)\)", text_of(ROOT / "README.md"), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md"))


def test_the_reference_has_every_command_and_no_other():
    headings = re.findall(r"^## `cachewhy ([a-z-]+)", text_of(DOCS / "settings.md"), re.MULTILINE)
    assert sorted(headings) == sorted(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_a_commands_options_with_their_variables_and_defaults(command):
    [text] = [
        text for anchor, text in REFERENCE.items() if anchor.startswith(f"cachewhy-{command}")
    ]
    assert set(OPTION.findall(text)) == set(options(command))
    for name, variable, default, _ in (row for row in rows(text) if OPTION.search(row[0])):
        option = options(command)[name.strip(" `")]
        assert variable.strip(" `") == (option.envvar or "")
        assert not option.default or default.strip(" `") == str(option.default)


def test_the_reference_has_the_arguments_of_instrument():
    assert terms(REFERENCE["cachewhyinstrument"]) == set(ARGUMENTS)


def test_the_code_the_manual_and_the_check_for_misspellings_know_the_same_variables():
    sources = [
        path for top in ("sdk", "collector", "dashboard") for path in ROOT.glob(f"{top}/**/*.py")
    ]
    read = {
        name
        for path in [*sources, ROOT / "docker-compose.yml"]
        for name in VARIABLE.findall(text_of(path))
    }
    fields = {*ARGUMENTS, *AlertSettings.model_fields} - {"tracer_provider"}
    read |= {f"CACHEWHY_{field.upper()}" for field in fields}
    assert {variables.PREFIX + word for word in variables.KNOWN} == read
    assert terms(text_of(DOCS / "settings.md"), column=1) == read
    assert {name for page in PAGES for name in VARIABLE.findall(text_of(page))} == read


def test_compose_passes_on_every_setting_of_serve_that_works_in_a_container():
    passed = set(VARIABLE.findall(text_of(ROOT / "docker-compose.yml")))
    fixed_or_a_file = {"CACHEWHY_HOST", "CACHEWHY_PORT", "CACHEWHY_GRPC_PORT", "CACHEWHY_RULES"}
    assert terms(REFERENCE["cachewhy-serve"], column=1) - passed == fixed_or_a_file


def test_every_cause_is_explained():
    assert terms(sections(DOCS / "causes.md")["causes"]) == set(Cause)


def test_every_fix_is_explained():
    fixes = sections(DOCS / "fixes.md")
    assert terms(fixes["classes-a-b-and-c"], column=1) | terms(fixes["the-other-fixes"]) == set(Fix)


def test_every_field_of_a_cache_rule_is_explained():
    assert terms(text_of(DOCS / "cache-rules.md")) == set(Rule.__struct_fields__)


@pytest.mark.parametrize("name", cachewhy.__all__)
def test_every_public_name_is_explained(name):
    assert re.search(rf"\b{name}\(", text_of(DOCS / "sdk.md") + text_of(DOCS / "layout.md"))
