"""The `CACHEWHY_*` variables that alerts read."""

import re
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cachewhy_collector.alerts.alert import AlertRule, Limits
from cachewhy_collector.alerts.amounts import EVERY_SERVICE, dollars, rates
from cachewhy_collector.alerts.delivery.channels import Channel, open_channels

# An address to listen on, which no browser can open.
_ANY_ADDRESS = re.compile(r"(?<=://)(0\.0\.0\.0|\[::\])(?=[:/]|$)")


class BadSetting(Exception):
    """Its message names the variable and what is wrong, but never quotes a URL."""


def _by_service(read: Callable[[str], dict[str, float]]) -> BeforeValidator:
    return BeforeValidator(lambda value: read(value) if isinstance(value, str) else value)


def _address(url: str) -> str:
    parts = urlsplit(url)
    plain = not (parts.query or parts.fragment or parts.username)
    if not (parts.scheme in ("http", "https") and parts.hostname and plain):
        raise ValueError("give the dashboard's address, such as https://cachewhy.example.com")
    return _ANY_ADDRESS.sub("localhost", url.rstrip("/"))


def _deliverable(urls: SecretStr) -> SecretStr:
    open_channels(urls.get_secret_value())
    return urls


class AlertSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CACHEWHY_", env_ignore_empty=True)

    public_url: Annotated[str, AfterValidator(_address)] = "http://127.0.0.1:4318"
    alert_channels: Annotated[SecretStr, AfterValidator(_deliverable)] = SecretStr("")
    alert_min_hit_rate: Annotated[dict[str, float], NoDecode, _by_service(rates)] = {}
    alert_max_loss_per_hour: Annotated[dict[str, float], NoDecode, _by_service(dollars)] = {}

    @classmethod
    def from_environment(cls) -> "AlertSettings":
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            variable, reason = str(first["loc"][0]).upper(), first["msg"]
        # Raised out here, so that no traceback carries pydantic's error, which quotes the value.
        raise BadSetting(f"Cannot use CACHEWHY_{variable}: {reason.removeprefix('Value error, ')}.")

    def served_at(self, url: str) -> "AlertSettings":
        """Links lead to `url`, unless the user gave another."""
        given = "public_url" in self.model_fields_set
        return self if given else self.model_copy(update={"public_url": _address(url)})

    def channels(self) -> list[Channel]:
        return open_channels(self.alert_channels.get_secret_value())

    def amounts(self) -> dict[AlertRule, dict[str, float]]:
        return {
            AlertRule.FLOOR: self.alert_min_hit_rate,
            AlertRule.COST: self.alert_max_loss_per_hour,
        }

    def limits(self, service: str) -> Limits:
        found = {
            rule: own.get(service, own.get(EVERY_SERVICE)) for rule, own in self.amounts().items()
        }
        # A floor of 0 is how one service goes without.
        return {rule: n for rule, n in found.items() if n or (n == 0 and rule is AlertRule.COST)}
