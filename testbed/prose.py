"""Real text to make prompts of."""

import pydoc_data.topics

# Python's own manual mixes prose, tables and code, as prompts do.
LINES = [line for text in pydoc_data.topics.topics.values() for line in text.split("\n") if line]
