"""The `CACHEWHY_*` variables that alerts read."""

from collections.abc import Callable
from math import inf
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from cachewhy_collector.alerts.alert import Limits
from cachewhy_collector.alerts.channels import Channel, open_channels

_EVERY_SERVICE = ""


class BadSetting(Exception):
    """Its message names the variable and what is wrong, but never its value."""


def _by_service(most: float, advice: str) -> Callable[[str | dict[str, float]], dict[str, float]]:
    def parse(value: str | dict[str, float]) -> dict[str, float]:
        if isinstance(value, dict):
            return value
        entries = [entry.rpartition("=") for entry in value.split(",") if entry.strip()]
        try:
            limits = {service.strip(): float(number) for service, _, number in entries}
        except ValueError:
            raise ValueError(advice) from None
        if not all(0 <= limit < most for limit in limits.values()):
            raise ValueError(advice)
        return limits

    return parse


def _address(url: str) -> str:
    parts = urlsplit(url)
    plain = not (parts.query or parts.fragment or parts.username)
    if not (parts.scheme in ("http", "https") and parts.hostname and plain):
        raise ValueError("give the dashboard's address, such as https://cachewhy.example.com")
    return url.rstrip("/")


def _deliverable(urls: SecretStr) -> SecretStr:
    open_channels(urls.get_secret_value().split())
    return urls


_rates = _by_service(1, "give a rate below 1, such as 0.6, or rates by service: 0.6,shop=0.8")
_dollars = _by_service(inf, "give dollars, such as 5, or dollars by service: 5,shop=20")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CACHEWHY_", env_ignore_empty=True)

    public_url: Annotated[str, AfterValidator(_address)] = "http://127.0.0.1:4318"
    # Apprise URLs, apart by white space, since they may hold commas.
    alert_channels: Annotated[SecretStr, AfterValidator(_deliverable)] = SecretStr("")
    alert_min_hit_rate: Annotated[dict[str, float], NoDecode, BeforeValidator(_rates)] = {}
    alert_max_loss_per_hour: Annotated[dict[str, float], NoDecode, BeforeValidator(_dollars)] = {}

    @classmethod
    def from_environment(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            variable, reason = str(first["loc"][0]).upper(), first["msg"]
        # Raised out here, so that no traceback carries pydantic's error, which quotes the value.
        raise BadSetting(f"Cannot use CACHEWHY_{variable}: {reason.removeprefix('Value error, ')}.")

    def served_at(self, url: str) -> "Settings":
        """Links lead to `url`, unless the user gave another."""
        given = "public_url" in self.model_fields_set
        return self if given else self.model_copy(update={"public_url": url})

    def channels(self) -> list[Channel]:
        return open_channels(self.alert_channels.get_secret_value().split())

    def limits(self, service: str) -> Limits:
        kinds = self.alert_min_hit_rate, self.alert_max_loss_per_hour
        return Limits(*(limits.get(service, limits.get(_EVERY_SERVICE)) for limits in kinds))
