"""Alerts. `history`, `rules` and `watch` decide, with no I/O and no clock. The rest is edges."""
