import re
import subprocess
import sys
import time

import httpx2
import pytest
from fastapi.testclient import TestClient

import cachewhy
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store.database import Database
from cachewhy_dashboard.access.policy import Policy, Role, Unprotected
from cachewhy_dashboard.access.sessions import COOKIE, SESSION_SECONDS, Sessions
from cachewhy_dashboard.app import create_app
from testbed.collector import collector_process, migrated
from tests.support.browser import chromium, tab
from tests.support.databases import slow_on_postgres
from tests.support.sdk import PATIENCE_SECONDS

INGEST, ADMIN = "ingest-0123456789abcdef", "admin-0123456789abcdef"
POLICY = Policy({Role.INGEST: INGEST, Role.ADMIN: ADMIN}, frozenset({"cache.example"}))
OPEN_TO_ALL = re.compile(r"/(healthz|readyz|login|static/.*)")


@pytest.fixture
def client_for(tmp_path):
    database = Database(migrated(tmp_path / "cachewhy.db"))

    def client(policy):
        app = create_app(database, Rules(), policy=policy)
        return TestClient(app, "http://localhost", follow_redirects=False)

    yield client
    database.close()


@pytest.fixture
def tokens(monkeypatch):
    monkeypatch.setenv("CACHEWHY_INGEST_TOKEN", INGEST)
    monkeypatch.setenv("CACHEWHY_ADMIN_TOKEN", ADMIN)


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def routes_of(routes):
    for route in routes:
        if included := getattr(route, "original_router", None):
            yield from routes_of(included.routes)
        else:
            path = re.sub(r"\{[^}]*}", "x", route.path)
            methods = getattr(route, "methods", None)
            yield from ((m, path) for m in methods) if methods else [("GET", f"{path}/x")]


@slow_on_postgres
def test_every_route_refuses_a_missing_token_and_the_wrong_kind(client_for, tokens, new_location):
    routes = routes_of(client_for(POLICY).app.routes)
    guarded = [(method, path) for method, path in routes if not OPEN_TO_ALL.fullmatch(path)]
    expected = {"/", "/v1/traces", "/metrics", "/openapi.json", "/api/findings", "/alerts/test"}

    assert expected <= {path for _, path in guarded}
    with (
        collector_process(new_location()) as url,
        httpx2.Client(base_url=url, timeout=60) as client,
    ):
        for method, path in guarded:
            right, wrong = (INGEST, ADMIN) if path == "/v1/traces" else (ADMIN, INGEST)
            sent = ({}, bearer("nobody-0123456789abcdef"), bearer(wrong), bearer(right))
            *refused, allowed = [client.request(method, path, headers=h).status_code for h in sent]
            assert (refused, allowed in (401, 403, 500)) == ([401, 401, 403], False), path


def test_a_session_can_view_but_not_send_spans_and_ends(client_for):
    client = client_for(POLICY)
    cookie = client.post("/login", data={"token": ADMIN}).headers["set-cookie"]

    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, ADMIN in cookie) == (True, True, False)
    assert client.get("/api/findings").status_code == 200
    assert client.post("/v1/traces").status_code == 401
    expired = Sessions(POLICY, client.app.state.database).begin(time.time() - SESSION_SECONDS - 1)
    extended = f"9999999999.{expired.partition('.')[2]}"
    for session in (expired, extended, "", "²."):
        headers = {"cookie": f"{COOKIE}={session}".encode()}
        assert client.get("/api/findings", headers=headers).status_code == 401


@pytest.mark.parametrize("token", [INGEST, "", "wröng", "x" * 5000])
def test_only_the_admin_token_logs_in(token, client_for):
    response = client_for(POLICY).post("/login", data={"token": token})

    assert (response.is_client_error, "set-cookie" in response.headers) == (True, False)
    assert not token or token not in response.text


@pytest.mark.parametrize("wanted", ["//evil.example", "/\\evil.example", "https://evil.example"])
def test_a_login_never_leads_to_another_site(wanted, client_for):
    response = client_for(POLICY).post("/login", params={"next": wanted}, data={"token": ADMIN})

    assert response.headers["location"] == "/"


@pytest.mark.parametrize("path", ["/", "/metrics", "/api/findings"])
def test_a_foreign_host_name_is_refused_on_loopback_too(path, client_for):
    client = client_for(Policy(hosts=frozenset({"cache.example"})))
    hosts = ("evil.example", "localhost.evil.example", "[", "cache.example:80", "[::1]:4318")

    statuses = [client.get(path, headers={"host": host}).status_code for host in hosts]

    assert statuses == [403, 403, 403, 200, 200]


@pytest.mark.parametrize("headers", [{"sec-fetch-site": "same-site"}, {"origin": "null"}])
@pytest.mark.parametrize("path", ["/v1/traces", "/alerts/test", "/login"])
def test_another_sites_page_cannot_post(path, headers, client_for):
    assert client_for(Policy()).post(path, headers=headers).status_code == 403


def test_any_address_but_loopback_refuses_to_start_without_tokens(tmp_path):
    options = ["--host", "0.0.0.0", "--port", "0", "--database", tmp_path / "cachewhy.db"]
    command = [sys.executable, "-m", "cachewhy_cli", "serve", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    assert done.returncode == 2
    assert "CACHEWHY_INGEST_TOKEN and CACHEWHY_ADMIN_TOKEN" in done.stderr


@pytest.mark.parametrize("admin", ["", "short-secret", INGEST])
def test_a_missing_short_or_shared_token_is_refused_by_name(admin, tokens, monkeypatch):
    monkeypatch.setenv("CACHEWHY_ADMIN_TOKEN", admin)

    with pytest.raises(Unprotected, match="CACHEWHY_ADMIN_TOKEN") as raised:
        Policy.from_environment("127.0.0.1", "")
    assert not admin or admin not in str(raised.value)


def test_the_sdk_sends_with_one_token_and_a_browser_logs_in_with_the_other(tokens, ask, tmp_path):
    with collector_process(tmp_path / "cachewhy.db") as url, chromium() as browser:
        cachewhy.instrument(endpoint=url, token=INGEST)
        ask()
        delivered = cachewhy.flush(PATIENCE_SECONDS)
        cachewhy.uninstrument()
        with tab(browser, url) as page:
            page.goto("/findings")
            page.get_by_label("admin token").fill(ADMIN)
            page.keyboard.press("Enter")
            page.wait_for_url("/findings")
            page.get_by_role("button", name="Log out").click()
            page.wait_for_url("/login")
            page.goto("/plan")

            assert (delivered, page.url) == (True, f"{url}/login?next=%2Fplan")
