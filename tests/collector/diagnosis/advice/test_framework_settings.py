"""A framework's setting is offered only where it makes the fix. tests/stacks runs each one."""

import ast
from string import Template

import pytest

from cachewhy.model import frameworks as recognised
from cachewhy.model.outline import Location
from cachewhy_collector.diagnosis.advice import frameworks
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.diagnosis.verdict import Blame, Fix

CLAUDE = {"format": "anthropic-messages", "host": "api.anthropic.com"}


def offered(framework, fix, source, model="claude-sonnet-4-6", libraries=(), **values):
    locations = tuple(Location("messages.py", 1, "", library) for library in libraries)
    blame = Blame(source=source, name=source, fix=fix, locations=locations)
    return frameworks.setting(framework, fix, blame, Rules().find("", model), CLAUDE | values)


@pytest.mark.parametrize("row", frameworks.rows(), ids=lambda row: row.id)
def test_a_row_is_for_a_framework_that_can_be_recognised_and_its_python_parses(row):
    assert set(row.frameworks) <= {"*", *recognised.NAMES}
    code = Template(row.code)
    assert set(Template(row.sentence).get_identifiers()) <= set(code.get_identifiers())
    if row.language == "python":
        ast.parse(code.substitute(dict.fromkeys(code.get_identifiers(), 2)))


def test_agnos_date_format_is_not_offered_for_the_applications_own_clock():
    own = offered("agno", Fix.COARSEN, "additional_information", libraries=["agno"])
    assert (own.framework, own.code) == ("agno", 'agent.datetime_format = "%Y-%m-%d"')
    assert offered("agno", Fix.COARSEN, "additional_information", libraries=[""]) is None
    assert offered("agno", Fix.COARSEN, "additional_information") is None
    # agno wrote the tag, and the application the value.
    assert offered("agno", Fix.COARSEN, "session_state", libraries=["agno"]) is None


def test_a_marker_is_offered_only_where_it_lands_as_it_was_priced():
    assert offered("agno", Fix.PLACE_MARKER, "cache marker", unmarked=0)
    assert offered("agno", Fix.PLACE_MARKER, "cache marker", unmarked=2) is None
    assert offered("agno", Fix.PLACE_MARKER, "cache marker", host="bedrock-runtime.aws") is None
    assert offered("litellm", Fix.PLACE_MARKER, "cache marker", model="gpt-4.1") is None


def test_a_cut_needs_the_values_that_its_code_takes():
    assert offered("vercel-ai", Fix.BATCH_TRIM, "oldest turns", limit=20, keep=10) is None
    found = offered("vercel-ai", Fix.BATCH_TRIM, "oldest turns", limit_turns=9, keep_turns=4)
    assert (found.language, "turns.length - 5, 0) / 5) * 5" in found.code) == ("typescript", True)


def test_a_gateways_setting_is_offered_whatever_made_the_call():
    assert offered("", Fix.HOLD_ROUTE, "x-litellm-model-id").framework == "LiteLLM"
    assert offered("", Fix.HOLD_ROUTE, "host") is None
