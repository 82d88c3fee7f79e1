import shutil

import pytest

from cachewhy_collector.store.database import Database
from tests.collector.alerts.support import Site, Webhook


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture(scope="session")
def blank(tmp_path_factory):
    """Copying a database is quicker than migrating one."""
    Database(path := tmp_path_factory.mktemp("blank") / "blank.db").close()
    return path


@pytest.fixture
def site(blank, tmp_path, caplog):
    site = Site(shutil.copy(blank, tmp_path / "cachewhy.db"))
    yield site
    site.database.close()
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def hooked(site, webhook):
    """A site whose alerts go to the webhook."""
    site.restart(alert_channels=webhook.channel, public_url="https://cachewhy.example/")
    return site
