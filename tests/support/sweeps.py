import pytest


def sweep(cases, quick):
    """Parameters of which `make test` runs the first `quick`, and `make test-slow` the rest."""
    return [
        pytest.param(case, marks=() if number < quick else pytest.mark.slow)
        for number, case in enumerate(cases)
    ]
