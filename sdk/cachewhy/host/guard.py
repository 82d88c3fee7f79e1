"""Keeps the SDK's own failures from reaching the application."""

from pathlib import PurePath
from traceback import walk_tb
from types import TracebackType

from cachewhy.host.notices import Notices


class Guard:
    """`with guard:` absorbs any `Exception`. The application's own call must stay outside it."""

    def __init__(self) -> None:
        self._notices = Notices()

    def __enter__(self) -> None:
        return None

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        self.absorb(error)
        return True

    def absorb(self, error: Exception) -> None:
        # An exception's text can quote the prompt, so only its class and its place are logged.
        frame, line = list(walk_tb(error.__traceback__))[-1]
        failure = f"{type(error).__name__} at {PurePath(frame.f_code.co_filename).name}:{line}"
        self._notices.warn(
            failure, f"cachewhy failed with {failure}. The application's calls are not affected."
        )


guard = Guard()
