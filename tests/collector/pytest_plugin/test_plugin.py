"""The fixture as another project's test run meets it."""

import re

import anthropic

from tests.support.checkout import ROOT

pytest_plugins = ["pytester"]

MANUAL = ROOT / "docs" / "ci-check.md"
APPLICATION = """
def instructions(turn):
    return f"## Rules\\nBe brief.\\n\\n## Budget\\nTurns left for this user: {9 - turn}"

def converse(send):
    history = []
    for turn in range(2):
        history.append({"role": "user", "content": "Go on."})
        send(model="m", max_tokens=9, system=instructions(turn), messages=history)
        history.append({"role": "assistant", "content": "Done."})
"""
WITHOUT_SERVER = """
import sys
for name in "alembic fastapi genai_prices jinja2 plotly rich sqlalchemy sqlmodel typer".split():
    sys.modules[name] = None
"""


def test_without_the_server_extra_drift_fails_and_the_manuals_example_passes(pytester):
    pytester.makeconftest(WITHOUT_SERVER)
    pytester.makepyfile(
        shop=APPLICATION,
        test_manual=re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1],
        test_drift="""
            import sys, shop

            def test_drift(prompt_cache):
                assert "httpx" not in sys.modules  # The hook has to wait for this import.
                import httpx
                client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200)))
                shop.converse(lambda **body: client.post("http://127.0.0.1/v1/messages", json=body))
        """,
    )

    result = pytester.runpytest_subprocess()

    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "Request 2 does not extend request 1: a number changed in “Budget*",
            "  written at shop.py:2 in instructions",
            "    - Turns left for this user: 9",
            "    + Turns left for this user: 8",
        ]
    )


def test_only_a_test_that_asks_for_the_fixture_is_checked(pytester):
    # An inner run forgets the modules that it imported, so the client's are loaded out here.
    assert anthropic.Anthropic().messages
    pytester.makepyfile(
        shop=APPLICATION,
        test_shop="""
            import anthropic, httpx2, shop
            transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json={}))
            client = anthropic.Anthropic(http_client=httpx2.Client(transport=transport))

            def test_checked(prompt_cache): shop.converse(client.messages.create)
            def test_unchecked(): shop.converse(client.messages.create)
        """,
    )
    result = pytester.runpytest()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*_ test_checked _*", "  sent from shop.py:8 in converse"])


def test_a_test_that_sends_nothing_fails_however_it_got_the_fixture(pytester):
    pytester.makepyfile("""
        def test_argument(prompt_cache): pass
        def test_lookup(request): request.getfixturevalue("prompt_cache")
    """)
    result = pytester.runpytest()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*the test sent no LLM request*"])


def test_a_tests_own_failure_or_skip_is_all_that_is_reported(pytester):
    pytester.makepyfile("""
        import pytest
        def test_fails(prompt_cache): raise KeyError
        def test_skips(prompt_cache): pytest.skip()
    """)
    result = pytester.runpytest()
    result.assert_outcomes(failed=1, skipped=1)
    result.stdout.no_fnmatch_line("*no LLM request*")


def test_an_unused_plugin_imports_nothing_but_itself(pytester):
    pytester.makepyfile("""
        import sys
        def test_modules():
            ours = {name for name in sys.modules if name.startswith(("cachewhy", "msgspec"))}
            package = "cachewhy_collector"
            assert ours == {package, f"{package}.pytest_plugin", f"{package}.pytest_plugin.plugin"}
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
