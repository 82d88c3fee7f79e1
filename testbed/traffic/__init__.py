"""Seeded LLM traffic, sent through the simulated provider and kept as recordings."""

from .chat import Chat
from .recorder import Recorder, write_records
from .styles import STYLES
from .targets import Target
from .text import LANGUAGES, Writer
from .wire import Part

__all__ = ["LANGUAGES", "STYLES", "Chat", "Part", "Recorder", "Target", "Writer", "write_records"]
