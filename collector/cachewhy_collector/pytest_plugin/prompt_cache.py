"""What a test gets from the fixture."""

from typing import Self

from cachewhy.capture.stacks import install_hooks
from cachewhy_collector.pytest_plugin import faults, prefix, validity
from cachewhy_collector.pytest_plugin.recorder import Recorder
from cachewhy_collector.pytest_plugin.requests import read

_NO_REQUEST = (
    "prompt_cache: the test sent no LLM request, so nothing was checked.\n"
    "Requests are seen in the HTTP library: mock the transport, not the client's methods."
)


class PromptCache:
    """Records the LLM requests that any thread sends while it is open."""

    def __init__(self) -> None:
        self._recorder = Recorder()
        self._resets, self._heads = 0, 1
        self._tails: set[str] = set()

    def __enter__(self) -> Self:
        self._hooks = install_hooks(self._recorder)
        return self

    def __exit__(self, *error: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def allow(
        self, *, resets: int | None = None, heads: int | None = None, tail: str | None = None
    ) -> None:
        """Declare what is meant, anywhere in the test.

            prompt_cache.allow(resets=1, tail="Current time")

        Args:
            resets: How many requests may fail to extend the one before, as a compaction does.
            heads: How many different sets of tools and instructions there are, one per agent.
            tail: A source that is sent with the newest turn only. Call again to add another.
        """
        self._resets = self._resets if resets is None else resets
        self._heads = self._heads if heads is None else heads
        if tail is not None:
            self._tails.add(tail)

    def failure(self) -> str | None:
        """What is wrong with the requests so far, if anything."""
        requests = read(self._recorder.sent())
        if not requests:
            return _NO_REQUEST
        found = [
            *prefix.broken_extensions(requests, self._resets, self._tails),
            *prefix.unshared_heads(requests, self._heads),
            *validity.faults(requests),
        ]
        return faults.message(found, len(requests)) if found else None
