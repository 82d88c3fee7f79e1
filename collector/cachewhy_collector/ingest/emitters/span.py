"""Another emitter's span, as its readers see it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from cachewhy.formats.wire import first

Attributes = Mapping[str, Any]


class OtherSpan(Struct, kw_only=True):
    name: str
    # With those of its resource.
    attributes: Attributes
    scope: str
    scope_version: str
    failed: bool
    dropped_attributes: bool

    def get(self, *names: str) -> Any:
        """The value under the first of these names that has one."""
        return first(*map(self.attributes.get, names))

    @property
    def emitter(self) -> str:
        # One scope may wrap a call in several spans, which their names tell apart.
        return f"{self.scope[:128] or 'an unnamed scope'} ({self.name.partition(' ')[0][:64]})"

    @property
    def is_claude_codes(self) -> bool:
        return self.name == "claude_code.llm_request"
