"""Programs that some tests need and a developer's machine may lack."""

import os
import shutil

import pytest


def skip_or_fail(reason):
    """Skip the test, except in CI, where a skipped test would hide a broken set-up."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_program(*names, hint=""):
    """The path of the first of these programs that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    return skip_or_fail(f"{' or '.join(names)} is not installed. {hint}".strip())
