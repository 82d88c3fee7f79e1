"""Where `cachewhy run` would send each provider's calls. Nothing leaves this machine."""

import httpx
import pytest

from cachewhy.settings import Settings
from cachewhy_cli.run import routes
from cachewhy_cli.run.relay import Relay

LOCAL = "http://127.0.0.1:8080/v1"


def test_a_variable_that_is_set_keeps_its_url_and_the_others_get_the_usual_one(tmp_path):
    (tmp_path / "README.md").write_text("Set ANTHROPIC_BASE_URL.")
    (tmp_path / ".env.example").write_text("ANTHROPIC_BASE_URL=")
    found = routes.find({"OPENAI_BASE_URL": LOCAL}, tmp_path)
    assert found.urls["OPENAI_BASE_URL"] == LOCAL
    assert found.urls["ANTHROPIC_BASE_URL"] == "https://api.anthropic.com"
    assert found.left_alone == {}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("app/.env", f"OPENAI_BASE_URL={LOCAL}"),
        (".env.local", f"OPENAI_API_BASE={LOCAL}"),
        ("app/src/llm.ts", f"const baseURL = process.env.OPENAI_BASE_URL ?? '{LOCAL}';"),
        ("app/config.yaml", f"base_url: ${{OPENAI_BASE_URL:-{LOCAL}}}"),
        ("app/src/llm.ts", "const client = new AzureOpenAI({ endpoint });"),
    ],
)
def test_a_program_with_a_url_of_its_own_is_not_sent_to_the_usual_host(tmp_path, file, content):
    (tmp_path / "app/src").mkdir(parents=True)
    (tmp_path / file).write_text(content)
    found = routes.find({}, tmp_path / "app")
    assert "OPENAI_BASE_URL" not in found.urls
    assert file.removeprefix("app/") in found.left_alone["OPENAI_BASE_URL"]


@pytest.mark.parametrize(
    "environment",
    [
        {"OPENAI_API_BASE": LOCAL},
        {"AZURE_OPENAI_API_KEY": "dummy"},
        {"OPENAI_BASE_URL": "http://me:secret@127.0.0.1/v1"},
        {"OPENAI_BASE_URL": "127.0.0.1:8080"},
    ],
)
def test_another_setting_of_the_client_is_never_overridden(tmp_path, environment):
    found = routes.find(environment, tmp_path)
    assert "OPENAI_BASE_URL" not in found.urls
    assert "secret" not in str(found)


def test_only_anthropics_own_host_gets_the_version_that_a_client_left_out():
    assert routes.path_at("https://api.anthropic.com", b"/messages") == b"/v1/messages"
    assert routes.path_at("http://127.0.0.1:8080", b"/messages") == b"/messages"


@pytest.mark.parametrize(
    ("variable", "headers", "query", "expected"),
    [
        ("OPENAI_BASE_URL", {b"authorization": b"Bearer sk-proj-dummy"}, b"", True),
        ("OPENAI_BASE_URL", {b"authorization": b"Bearer sk-dummyT3BlbkFJdummy"}, b"", True),
        ("OPENAI_BASE_URL", {b"authorization": b"Bearer sk-or-v1-dummy"}, b"", False),
        ("OPENAI_BASE_URL", {}, b"", False),
        ("ANTHROPIC_BASE_URL", {b"x-api-key": b"sk-ant-dummy"}, b"", True),
        ("ANTHROPIC_BASE_URL", {b"x-api-key": b"sk-proj-dummy"}, b"", False),
        ("GOOGLE_GEMINI_BASE_URL", {}, b"alt=sse&key=AIzaDummy", True),
        ("GROQ_BASE_URL", {b"authorization": b"bearer gsk_dummy"}, b"", True),
    ],
)
def test_only_a_providers_own_key_shows_that_its_usual_url_was_meant(
    tmp_path, variable, headers, query, expected
):
    found = routes.find({}, tmp_path)
    guess = found.guesses[routes.origin(found.urls[variable])]
    assert guess.is_borne_out(headers.items(), query) is expected


def test_a_url_that_the_user_exported_is_no_guess(tmp_path):
    found = routes.find({"OPENAI_BASE_URL": "https://api.anthropic.com/v1"}, tmp_path)
    assert {guess.variable for guess in found.guesses.values()} == {
        "GOOGLE_GEMINI_BASE_URL",
        "GROQ_BASE_URL",
    }


def test_a_request_with_another_servers_key_never_reaches_a_guessed_one(tmp_path, stub_provider):
    url = stub_provider.url
    guess = routes.Guess("OPENAI_BASE_URL", url, b"sk-proj-")
    settings = Settings.read(None, None, spool=str(tmp_path / "calls.jsonl"))
    relay = Relay(routes.Routes({guess.variable: url}, {}, {url: guess}), settings, tmp_path)
    relay.start()
    refused, passed = (
        httpx.post(
            f"{relay.url(url)}/v1/chat/completions",
            headers={"Authorization": f"Bearer {key}"},
            json={"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]},
        )
        for key in ("dummy", "sk-proj-dummy")
    )
    relay.stop()
    assert (refused.status_code, passed.status_code, len(stub_provider.requests)) == (403, 200, 1)
    assert "Export OPENAI_BASE_URL" in refused.json()["error"]["message"]
