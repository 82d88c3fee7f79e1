import pytest

from tests.collector.alerts.support import Site, Webhook


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def site(tmp_path, caplog):
    site = Site(tmp_path / "cachewhy.db")
    yield site
    site.database.close()
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def hooked(site, webhook):
    """A site whose alerts go to the webhook."""
    site.restart(alert_channels=webhook.channel, public_url="https://cachewhy.example/")
    return site
