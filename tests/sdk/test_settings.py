"""Settings, and the hash key that they fall back on."""

import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from opentelemetry.trace import NoOpTracerProvider

import cachewhy
from cachewhy.settings import Settings, hash_key

SECRET = "correct horse battery staple"
REMOTE = "https://collector.invalid"


@pytest.fixture
def key_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "cachewhy" / "hash-key"


def key(**settings):
    return hash_key.load(Settings.read(**settings))


def test_the_defaults_are_local_and_send_no_text(monkeypatch):
    monkeypatch.delenv("CACHEWHY_ENDPOINT")
    settings = Settings.read()
    assert (settings.endpoint, settings.capture) == ("http://127.0.0.1:4318", "names")


@pytest.mark.parametrize(
    ("name", "variable", "argument"),
    [
        ("service", "shop", "till"),
        ("release", "1", "2"),
        ("environment", "staging", "production"),
        ("endpoint", "http://localhost:1", "http://localhost:2"),
        ("token", "open", "sesame"),
        ("hash_key", SECRET, SECRET[::-1]),
        ("capture", "hashes", "text"),
    ],
)
def test_an_argument_wins_over_its_variable(name, variable, argument, monkeypatch):
    monkeypatch.setenv(f"CACHEWHY_{name.upper()}", variable)
    assert getattr(Settings.read(), name) == variable
    assert getattr(Settings.read(**{name: argument}), name) == argument


@pytest.mark.parametrize(
    ("program", "service"),
    [
        ("/srv/support_bot.py", "support_bot"),
        ("/srv/triage/__main__.py", "triage"),
        ("/venv/bin/uvicorn", "shop"),
        ("/venv/lib/gunicorn/__main__.py", "shop"),
        ("-c", "shop"),
    ],
)
def test_the_service_is_named_for_its_program_or_folder(program, service, tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    monkeypatch.setattr(sys, "argv", [program])
    assert Settings.read().service == service


def test_opentelemetrys_names_stand_in_for_ours(monkeypatch):
    def names():
        settings = Settings.read()
        return settings.service, settings.release, settings.environment

    resource = "service.name=a%20shop, service.version = 4.1,broken,deployment.environment=old"
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", resource)
    assert names() == ("a shop", "4.1", "old")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"{resource},deployment.environment.name=new")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "till")
    assert names() == ("till", "4.1", "new")
    for name in ("SERVICE", "RELEASE", "ENVIRONMENT"):
        monkeypatch.setenv(f"CACHEWHY_{name}", "ours")
    assert names() == ("ours", "ours", "ours")


@pytest.mark.parametrize("suffix", ["", "/", "/v1/traces"])
def test_an_endpoint_may_name_the_traces_path(suffix):
    assert Settings.read(endpoint=f"{REMOTE}/otlp{suffix}").endpoint == f"{REMOTE}/otlp"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"endpoint": "localhost:4318"}, "CACHEWHY_ENDPOINT.* must be a URL"),
        ({"endpoint": "http://localhost:port"}, "CACHEWHY_ENDPOINT.* must be a URL"),
        ({"endpoint": "http://me:sesame@localhost"}, "Set CACHEWHY_TOKEN"),
        ({"token": "open\nsesame"}, "CACHEWHY_TOKEN.* one line"),
        ({"hash_key": "sesame"}, "CACHEWHY_HASH_KEY.* at least 16"),
        ({"capture": "all"}, "one of hashes, names, text"),
        ({"release": 41}, "CACHEWHY_RELEASE.* must be a string"),
        ({"tracer_provider": "global"}, "must be an OpenTelemetry TracerProvider"),
        ({"tracer_provider": NoOpTracerProvider(), "endpoint": REMOTE}, "leave out endpoint"),
        ({"endpoint": "grpc://localhost"}, "needs a port and no path"),
    ],
)
def test_a_bad_setting_is_refused_without_quoting_a_secret(settings, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint) as raised:
        cachewhy.instrument(**settings)
    assert "sesame" not in str(raised.value)


def test_settings_do_not_print_their_secrets():
    assert SECRET not in repr(Settings.read(token=SECRET, hash_key=SECRET))


def test_a_token_gives_its_own_key_wherever_spans_go(key_file, caplog):
    ways = {}, {"endpoint": REMOTE}, {"tracer_provider": NoOpTracerProvider()}
    [derived] = {key(token=SECRET, **way) for way in ways}
    assert derived not in (key(token=SECRET[::-1]), key(hash_key=SECRET))
    assert (key_file.exists(), caplog.messages) == (False, [])


def test_a_key_that_is_given_wins_over_the_token():
    assert key(hash_key=SECRET, token=SECRET[::-1]) == key(hash_key=SECRET)


def test_a_short_token_gives_no_key(key_file):
    assert key(token="sesame") == key()


def test_the_key_is_made_once_and_kept_private(key_file, caplog):
    assert key() == key()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert caplog.messages == []


def test_the_kept_key_can_be_given_to_other_hosts(key_file):
    assert key() == key(hash_key=key_file.read_text())


def test_racing_starts_agree_on_one_key(key_file, monkeypatch):
    all_found_no_key, new_secret = Barrier(4), hash_key._new_secret
    monkeypatch.setattr(hash_key, "_new_secret", lambda: (all_found_no_key.wait(), new_secret())[1])
    with ThreadPoolExecutor(4) as pool:
        keys = set(pool.map(lambda _: key(), range(4)))
    assert keys == {key()}
    assert list(key_file.parent.iterdir()) == [key_file]


def test_without_a_writable_folder_the_key_lasts_one_process(key_file, caplog):
    key_file.parent.touch()  # Unlike permissions, this also stops root.
    assert key() != key()
    assert "Set CACHEWHY_HASH_KEY" in caplog.text


def test_an_empty_key_file_is_not_used_as_a_key(key_file, caplog):
    key_file.parent.mkdir()
    key_file.touch()
    assert key() != key()
    assert "damaged" in caplog.text


def test_a_remote_collector_asks_for_a_shared_key(caplog):
    key(endpoint=REMOTE, hash_key=SECRET)
    key(endpoint="http://[::1]:4318")
    key(endpoint="http://localhost:4318")
    assert caplog.messages == []
    key(endpoint=REMOTE)
    [line] = caplog.messages
    assert "CACHEWHY_HASH_KEY" in line
