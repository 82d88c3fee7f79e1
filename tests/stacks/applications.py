"""Runs the applications in `framework_apps/`, with a piece of advice pasted in as it is printed."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.stacks.scripted_model import ScriptedModel
from tests.support.checkout import ROOT
from tests.support.programs import require_program

APPS = Path(__file__).with_name("framework_apps")
TOOLS = ROOT / ".tools"
# Their one task is a loop of tool calls.
_TOOL_LOOPS = ("crewai", "smolagents", "clearing")
_OFFLINE = {
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
}


def installed(path):
    if not (TOOLS / path).exists():
        pytest.skip(f".tools/{path} is not installed. Run `make test-stacks`.")
    return TOOLS / path


class Application(ExitStack):
    """One framework's application, with the fault that `setup` names, and its models."""

    def __init__(self, framework, setup, folder, *, conversations, turns):
        super().__init__()
        [self._source] = APPS.glob(f"{framework.replace('-', '_')}_app.*")
        self.file = folder / self._source.name
        shutil.copy(APPS / "shop.py", folder)
        is_loop = framework in _TOOL_LOOPS or setup in _TOOL_LOOPS
        self.model = self.enter_context(ScriptedModel(steps=(turns - 1) * is_loop))
        self.second, tickets = (self.enter_context(ScriptedModel()) for _ in range(2))
        self.environment = _OFFLINE | {
            "SETUP": setup,
            "CONVERSATIONS": str(conversations),
            "TURNS": "1" if is_loop else str(turns),
            "ANTHROPIC_BASE_URL": self.model.url + "/v1" * (framework == "vercel-ai"),
            "ANTHROPIC_API_BASE": self.model.url,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
            "SECOND_URL": self.second.url,
            "TICKETS_URL": tickets.url,
            "HOME": str(folder),
        }

    @property
    def call_site(self):
        """The place of the line that calls the framework."""
        lines = enumerate(self.file.read_text().splitlines(), 1)
        return f"{self.file.name}:{next(n for n, text in lines if '# CALL' in text)} in support"

    def run(self, advice="", *, release="1", collector=None):
        """The requests that its support agent made. With no collector, the SDK is off."""
        pasted = re.sub(
            r"( *)(?:#|//) ADVICE",
            lambda marker: textwrap.indent(advice, marker[1]),
            self._source.read_text(),
        )
        self.file.write_text(pasted)
        earlier = [len(model.requests) for model in (self.model, self.second)]
        sdk = {"CACHEWHY_ENDPOINT": collector} if collector else {"CACHEWHY_DISABLED": "true"}
        environment = self.environment | sdk | {"CACHEWHY_RELEASE": release}
        program = self._program()
        if collector or program != sys.executable:
            command = [program, self.file]
            subprocess.run(command, env=os.environ | environment, cwd=self.file.parent, check=True)
        else:
            self._run_here(environment)
        return self.model.requests[earlier[0] :] + self.second.requests[earlier[1] :]

    def _program(self):
        if self.file.suffix == ".py":
            is_older = self.file.name.startswith(("crewai", "llama_index"))
            return installed("older/bin/python") if is_older else sys.executable
        if not (modules := self.file.with_name("node_modules")).exists():
            modules.symlink_to(installed("node/node_modules"))
        return require_program("node")

    def _run_here(self, environment):
        """Importing a framework takes far longer than running it."""
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(APPS)
            for name, value in environment.items():
                patch.setenv(name, value)
            runpy.run_path(str(self.file), run_name="__main__")
