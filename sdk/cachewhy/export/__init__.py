"""Turns observations into spans and sends them. Slow to load, so only the worker imports it."""
