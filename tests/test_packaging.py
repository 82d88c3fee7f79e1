"""Builds cachewhy and installs it outside the checkout, as a user would."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path
from zipfile import ZipFile

import httpx2
import pytest

from tests.support.checkout import ROOT
from tests.support.demo import findings_of, running_demo

SOURCE_FOLDERS = ("sdk", "collector", "dashboard")
APPLICATION = """
import os, httpx, cachewhy
cachewhy.instrument()
messages = [{"role": "system", "content": "## House rules\\nBe brief."}]
httpx.post(os.environ["CHAT_URL"], json={"model": "stub", "messages": messages})
cachewhy.flush(30)
"""


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments, cwd=None):
    return run(sys.executable, "-m", "uv", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A clone of the working tree as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    git = ("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run(*git, "init")
    run(*git, "--work-tree", ROOT, "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Copy the working tree")
    run(*git, "checkout", ".")
    return folder


@pytest.fixture(scope="module")
def dist(repository):
    """The wheel is built from the sdist, so it shows that both are whole."""
    uv("build", "--python", sys.executable, cwd=repository)
    return repository / "dist"


@pytest.fixture(scope="module")
def wheel(dist):
    return next(dist.glob("*.whl"))


@pytest.fixture(scope="module")
def install(repository, tmp_path_factory):
    """Installs into a new environment, at the locked versions, which uv has in its cache."""
    locked = tmp_path_factory.mktemp("locked") / "constraints.txt"
    uv("export", "--frozen", "--no-hashes", "--no-emit-project", "-o", locked, cwd=repository)

    def install(*requirements):
        folder = tmp_path_factory.mktemp("environment")
        uv("venv", "--python", sys.executable, folder, cwd=folder)
        uv("pip", "install", "--python", folder, "-c", locked, *requirements, cwd=folder)
        return folder / "bin"

    return install


@pytest.fixture(scope="module")
def sdk_only(install, wheel):
    return install(wheel, "httpx")


def test_the_wheel_holds_the_three_packages_and_nothing_else(repository, wheel):
    sources = run("git", "ls-files", *SOURCE_FOLDERS, cwd=repository).splitlines()
    with ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.partition("/")[2] for path in sources}


def test_no_file_of_a_package_is_ignored_by_git(repository):
    files = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*"))
    sources = [p.relative_to(ROOT) for p in files if p.suffix in (".html", ".css", ".js", ".toml")]
    assert sources
    assert [path for path in sources if not (repository / path).exists()] == []


def test_the_sdist_holds_the_source_its_tests_and_its_licence(dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        top = {Path(name).parts[1] for name in archive.getnames()}
    assert top >= {*SOURCE_FOLDERS, "tests", "docs", "LICENSE", "README.md", "Makefile", "uv.lock"}
    assert ".ci" not in top


@pytest.mark.slow
def test_an_install_from_git_has_the_wheels_files(install, wheel, repository):
    programs = install("--no-deps", f"cachewhy @ git+file://localhost{repository}")
    [site] = programs.parent.glob("lib/*/site-packages")
    with ZipFile(wheel) as archive:
        packed = [name for name in archive.namelist() if not name.endswith("/RECORD")]
        assert [name for name in packed if (site / name).read_bytes() != archive.read(name)] == []


@pytest.mark.slow
def test_the_installed_demo_works(install, wheel, tmp_path):
    programs = install(f"cachewhy[server] @ {wheel.as_uri()}")
    with running_demo(tmp_path, [programs / "cachewhy"]) as demo:
        findings = {finding.source: finding for finding in findings_of(demo)}
        with httpx2.Client(base_url=demo.url, timeout=60) as browser:
            page = browser.get("/").raise_for_status().text
            files = re.findall(r'"(/static/[^"]+)"', page)
            statuses = {browser.get(file).status_code for file in files}
    assert "Task list" in page
    assert any("plotly" in file for file in files)
    assert statuses == {200}
    assert findings["Task list"].locations[0].endswith(" in render_tasks")


def test_the_sdk_works_without_the_server_extra(
    sdk_only, stub_provider, otlp_sink, tmp_path, monkeypatch
):
    monkeypatch.setenv("CACHEWHY_ENDPOINT", otlp_sink.url)
    monkeypatch.setenv("CHAT_URL", f"{stub_provider.url}/v1/chat/completions")
    (tmp_path / "shop.py").write_text(APPLICATION)
    run(sdk_only / "python", "shop.py", cwd=tmp_path)
    [received] = otlp_sink.spans
    assert [section.name for section in received.outlines.sections.values()] == ["House rules"]


def test_the_sdk_brings_no_server_library(sdk_only):
    frozen = uv("pip", "freeze", "--python", sdk_only / "python").splitlines()
    installed = {line.partition("==")[0] for line in frozen}
    assert "msgspec" in installed
    assert not installed & {"fastapi", "sqlmodel", "plotly", "pydantic", "sqlalchemy", "grpcio"}


def test_without_the_grpc_extra_its_endpoint_names_it(sdk_only):
    program = "import cachewhy; cachewhy.instrument(endpoint='grpc://127.0.0.1:1')"
    done = subprocess.run([sdk_only / "python", "-c", program], capture_output=True, text=True)
    assert done.stderr.endswith("install cachewhy[grpc].\n")


def test_without_the_server_extra_the_command_names_it(sdk_only):
    done = subprocess.run([sdk_only / "cachewhy", "demo"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("install cachewhy[server].\n")
    assert done.stderr.count("\n") == 1
