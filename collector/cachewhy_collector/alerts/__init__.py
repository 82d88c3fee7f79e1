"""Alerts. `watch` and what it imports decide, with no I/O and no clock. The rest is edges."""
