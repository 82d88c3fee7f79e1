"""Prints what the code index costs with both providers' SDKs loaded. Sends nothing."""

import time
from pydoc_data.topics import topics

import anthropic
import openai

from cachewhy.source_index import CodeIndex


def microseconds(work):
    started = time.thread_time()
    work()
    return (time.thread_time() - started) * 1e6


def locate_prose():
    for start in range(0, len(prose), 5):
        index.locate(prose[start : start + 5])


options = {"api_key": "dummy", "base_url": "http://127.0.0.1:9"}
resources = openai.OpenAI(**options).chat.completions, anthropic.Anthropic(**options).messages
# Python's reference manual stands in for what users write.
prose = [line for text in topics.values() for line in text.split("\n") if line.strip()]
index = CodeIndex()

print(f"first refresh: {microseconds(index.refresh) / 1000:.0f} ms")
for label in ("first pass", "second pass", "third pass"):
    index.refresh()
    print(f"{label} over {len(prose)} lines: {microseconds(locate_prose) / len(prose):.1f} µs each")
print(f"idle refresh: {microseconds(index.refresh):.0f} µs")
