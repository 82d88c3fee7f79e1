"""What the replay found out about one finding's fix."""

from msgspec import Struct

from cachewhy_collector.diagnosis.replay.remedy import Remedy
from cachewhy_collector.diagnosis.verdict import Fix


class Offer(Struct, kw_only=True):
    # The fix that was priced. The offer says nothing of any other.
    fix: Fix
    pays: bool
    # It pays in the worse case too, where hashes cannot show what it would do.
    surely: bool
    # The findings that keep it from paying, and that no step mends.
    blocked_by: list[str]
    # A step for another finding places the markers that this one lacks.
    covered: bool
    remedy: Remedy
    # The remedy's parameters, for the snippets.
    values: dict[str, int | str]
    # The fix string, if there is one that pays.
    apply: str | None = None

    @property
    def is_withheld(self) -> bool:
        return not (self.pays or self.blocked_by or self.apply)
