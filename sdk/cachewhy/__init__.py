"""Explains an application's LLM prompt-cache misses, without its prompts leaving it."""

from cachewhy.capture.context import conversation, tags
from cachewhy.fingerprint.sources import source
from cachewhy.layout import Layout
from cachewhy.runtime import flush, instrument, uninstrument

__all__ = ["Layout", "conversation", "flush", "instrument", "source", "tags", "uninstrument"]
