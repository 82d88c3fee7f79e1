"""Turns observations into spans and sends them. The worker loads the rest on its own thread."""
