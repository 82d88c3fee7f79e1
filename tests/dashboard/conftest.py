import pytest

from tests.support.browser import chromium


# Not for the session: Playwright's event loop would get in the way of asyncio tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
