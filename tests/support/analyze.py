"""`cachewhy analyze`, run in this process."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from cachewhy_cli.commands import app


@pytest.fixture
def analyze(tmp_path, monkeypatch):
    """Runs the command in a folder of its own, on `traffic.jsonl` if it is given records."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, columns=100):
        words = list(arguments)
        for index, records in enumerate(arguments):
            if isinstance(records, list):
                words[index] = "before.jsonl" if index else "traffic.jsonl"
                (tmp_path / words[index]).write_text("".join(f"{json.dumps(r)}\n" for r in records))
        result = CliRunner().invoke(
            app, ["analyze", *words], env={"COLUMNS": str(columns)}, catch_exceptions=False
        )
        flowed = " ".join(result.stdout.split())
        return SimpleNamespace(
            status=result.exit_code, out=result.stdout, err=result.stderr, flowed=flowed
        )

    return run
