"""The ways in which calls arrive."""
