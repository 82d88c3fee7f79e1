"""Where `cachewhy run` would send each provider's calls. Nothing here sends one."""

import pytest

from cachewhy_cli.run import routes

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
