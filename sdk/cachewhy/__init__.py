"""Explains an application's LLM prompt-cache misses, without its prompts leaving it."""

from cachewhy.capture.context import conversation
from cachewhy.layout import Layout
from cachewhy.runtime import flush, instrument, uninstrument
from cachewhy.sources import source

__all__ = ["Layout", "conversation", "flush", "instrument", "source", "uninstrument"]
