"""The usual mistakes of a first hour. Each gets one sentence that says what to do."""

import logging
import re

import httpx
import pytest
from typer.testing import CliRunner

import cachewhy
from cachewhy.settings import variables
from cachewhy_cli.commands import app
from testbed.collector import collector_process
from testbed.loopback import LoopbackServer

MISSPELT = {
    "CACHEWHY_ENDPIONT": "CACHEWHY_ENDPOINT",
    "CACHEWHY_KEEP_CALL_DAYS": "CACHEWHY_KEEP_CALLS_DAYS",
    "CACHEWHY_DATABASE_URL": "CACHEWHY_DATABASE",
    "CACHEWHY_SERVICE_NAME": "CACHEWHY_SERVICE",
    "CACHEWHY_URL": "CACHEWHY_ENDPOINT",
    "CACHE_WHY_TOKEN": "CACHEWHY_TOKEN",
    "cachewhy_capture": "CACHEWHY_CAPTURE",
}
KUBERNETES = {
    "CACHEWHY_PORT": "tcp://127.0.0.1:4318",
    "CACHEWHY_PORT_4318_TCP_ADDR": "127.0.0.1",
    "CACHEWHY_SERVICE_HOST": "127.0.0.1",
    "CACHEWHY_SERVICE_PORT_HTTP": "4318",
    "CACHEWHY_DB_PORT": "tcp://127.0.0.1:5432",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    cachewhy.uninstrument()


def run(*words, **environment):
    return CliRunner().invoke(app, words, env=environment, catch_exceptions=False)


def refusal(*words, **environment):
    result = run(*words, **environment)
    [sentence] = result.stderr.splitlines()
    assert result.exit_code == 2
    return sentence


@pytest.mark.parametrize(("name", "meant"), MISSPELT.items())
def test_a_misspelt_variable_stops_a_command(name, meant):
    sentence = refusal("backup", "copy.db", **{name: "hunter2"})
    assert sentence == f"{name} is not a setting of cachewhy: did you mean {meant}?"


def test_a_misspelt_variable_is_logged_once_by_the_sdk(monkeypatch, caplog):
    monkeypatch.setenv("CACHEWHY_RELESE", "hunter2")
    cachewhy.instrument()
    cachewhy.instrument()
    sentence = "CACHEWHY_RELESE is not a setting of cachewhy: did you mean CACHEWHY_RELEASE?"
    assert caplog.record_tuples == [("cachewhy", logging.WARNING, sentence)]


def test_a_variable_like_no_setting_is_mentioned_and_stops_nothing():
    warning, next_step = run("test-alert", CACHEWHY_IMAGE_TAG="1").stderr.splitlines()
    assert warning == "CACHEWHY_IMAGE_TAG is not a setting of cachewhy: unset it."
    assert next_step.startswith("There is no channel to test")


def test_what_kubernetes_sets_for_a_service_named_cachewhy_is_passed_over(monkeypatch):
    for name, value in KUBERNETES.items():
        monkeypatch.setenv(name, value)
    assert variables.unknown() == []
    assert refusal("serve", "--rules", "absent.toml").startswith("Cannot use the cache rules")


@pytest.mark.parametrize("command", ["backup", "copy", "delete-service"])
def test_a_database_that_does_not_exist_is_not_made(command, tmp_path):
    sentence = refusal(command, "shop", "--database", "typo/calls.db")
    assert sentence == "There is no database at typo/calls.db: name yours with --database."
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("words", [["analyze"], ["import"], ["serve", "--rules"]])
def test_a_file_that_does_not_exist_is_named(words):
    assert "absent: No such file or directory; check the path" in refusal(*words, "absent")


def test_a_tilde_that_no_shell_expanded_is_the_home_folder(tmp_path):
    sentence = refusal("backup", "copy.db", CACHEWHY_DATABASE="~/calls.db", HOME=str(tmp_path))
    assert str(tmp_path / "calls.db") in sentence


def test_a_postgresql_database_that_is_not_ready_gets_its_remedy(postgres):
    postgres.execute("CREATE USER guest PASSWORD 'hunter2'")
    not_owned = "postgresql://guest:hunter2@" + postgres.new_database().partition("@")[2]
    for url, remedy in [(postgres.url("absent"), "createdb."), (not_owned, "database's owner.")]:
        assert refusal("delete-service", "shop", "--database", url).endswith(remedy)


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("input_price = 2.0", "give both input_price and read_price"),
        ('hosts = ["llm.internal:8000"]', "give hosts by name alone"),
        ('hosts = ["https://llm.internal/v1"]', "give hosts by name alone"),
    ],
)
def test_a_cache_rule_that_could_have_no_effect_is_refused(line, remedy, tmp_path):
    (tmp_path / "rules.toml").write_text(f"[[rule]]\n{line}")
    assert remedy in refusal("serve", "--rules", "rules.toml")


def test_a_reverse_proxy_does_not_open_a_collector_that_has_no_tokens(tmp_path):
    with collector_process(tmp_path / "calls.db") as url:
        direct, proxied = (
            httpx.get(f"{url}/api/findings", headers=headers, timeout=30)
            for headers in ({}, {"x-forwarded-for": "192.0.2.1"})
        )
    assert (direct.status_code, proxied.status_code) == (200, 403)
    assert "CACHEWHY_ADMIN_TOKEN" in proxied.text


def test_a_plain_webhook_url_is_told_its_scheme(nowhere):
    assert "json://host/path" in refusal("test-alert", CACHEWHY_ALERT_CHANNELS=f"{nowhere}/hook")


def call_and_flush(provider, **settings):
    cachewhy.instrument(**settings)
    body = {"model": "stub", "messages": [{"role": "user", "content": "Hello"}]}
    httpx.post(f"{provider.url}/v1/chat/completions", json=body)
    return cachewhy.flush(30)


def test_a_collector_that_is_not_there_gets_both_remedies(stub_provider, nowhere, caplog):
    assert not call_and_flush(stub_provider, endpoint=nowhere)
    assert caplog.messages[0].endswith("refused): start `cachewhy serve` or fix CACHEWHY_ENDPOINT.")


class WebSite(LoopbackServer):
    def serve(self, request):
        request.reply(200, b"<!doctype html>", {"content-type": "text/html; charset=utf-8"})


def test_a_web_site_on_the_wrong_port_does_not_pass_for_a_collector(stub_provider, caplog):
    with WebSite() as site:
        assert not call_and_flush(stub_provider, endpoint=site.url)
    assert "Check CACHEWHY_ENDPOINT" in caplog.messages[0]


def test_a_wrong_token_names_its_variable(stub_provider, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CACHEWHY_INGEST_TOKEN", "for sending spans")
    monkeypatch.setenv("CACHEWHY_ADMIN_TOKEN", "for reading pages")
    with collector_process(tmp_path / "calls.db") as url:
        assert not call_and_flush(stub_provider, endpoint=url, token="for reading pages")
    assert "CACHEWHY_TOKEN" in caplog.messages[0]


def test_the_version_is_shown():
    assert re.fullmatch(r"cachewhy \d+\.\d+\S*\n", run("--version").stdout)
