"""Programs that some tests need and a developer's machine may lack."""

import shutil

import pytest


def require_program(*names, hint=""):
    """The path of the first of these programs that is installed. Without one, it skips the test."""
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.skip(f"{' or '.join(names)} is not installed. {hint}".strip())
