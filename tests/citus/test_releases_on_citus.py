"""A database of each earlier version opens whole on Citus too."""
# ruff: noqa: F401

from tests.collector.store.test_releases import (
    released,
    test_its_database_is_upgraded_and_shown,
)
