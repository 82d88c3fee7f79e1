"""The compose file and the image's own commands, as far as they run without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from testbed.postgres import PASSWORD
from tests.support.checkout import ROOT
from tests.support.programs import require_program

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SECRETS = {
    "POSTGRES_PASSWORD": PASSWORD,
    "CACHEWHY_INGEST_TOKEN": "a dummy token to send with",
    "CACHEWHY_ADMIN_TOKEN": "a dummy token to look with",
}


def compose_config(secrets):
    command = [require_program("docker-compose"), "--env-file", os.devnull, "config"]
    return subprocess.run(
        [*command, "--format", "json"], cwd=ROOT, env=secrets, capture_output=True, text=True
    )


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def shell(command, folder, environment):
    return subprocess.run(command, shell=True, cwd=folder, env=environment).returncode


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    done = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert (done.returncode, f"{missing} is missing" in done.stderr) == (1, True)


@pytest.mark.slow
def test_the_images_commands_install_a_collector_that_gets_healthy(postgres, tmp_path):
    service = json.loads(compose_config(SECRETS).stdout)["services"]["collector"]
    for name in re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    programs = tmp_path / "opt" / "bin"
    environment = os.environ | {name: v for name, v in service["environment"].items() if v}
    environment |= {
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.defpath]),
        "UV_PROJECT_ENVIRONMENT": str(programs.parent),
        "UV_PYTHON": sys.executable,
        "CACHEWHY_DATABASE": postgres.new_database().replace(f":{PASSWORD}", ""),
        "CACHEWHY_PORT": "0",
    }
    installs = [command for command in instructions("RUN") if command.startswith("uv ")]
    assert [shell(command, tmp_path, environment) for command in installs] == [0, 0]

    program, *arguments = (json.loads(instructions(name)[0])[0] for name in ("ENTRYPOINT", "CMD"))
    check = instructions("HEALTHCHECK")[0].partition("CMD")[2]
    options = {"env": environment, "cwd": programs, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([programs / program, *arguments], **options) as process:
        try:
            url = httpx2.URL(re.search(r"http://\S+", process.stdout.readline())[0])
            assert httpx2.get(url.join("/api/overview"), timeout=60).status_code == 401
            assert shell(check, tmp_path, environment | {"CACHEWHY_PORT": str(url.port)}) == 0
        finally:
            process.terminate()
