"""What git has recorded of the application's files.

The index is searched in place of running git, which an image may lack and a guest in another's
process should not start. An index in a rare format, such as version 4, seems to track nothing.
"""

import hashlib
from contextlib import suppress
from pathlib import Path


class Checkout:
    def __init__(self, folder: Path) -> None:
        """The repository around `folder`. One further down could be a user's."""
        self._top, self._index = folder, b""
        with suppress(OSError, UnicodeError, StopIteration):
            self._top = next(top for top in (folder, *folder.parents) if (top / ".git").exists())
            git = self._top / ".git"
            if git.is_file():  # A linked worktree, or a submodule.
                git = self._top / git.read_text("utf-8").removeprefix("gitdir:").strip()
            self._index = (git / "index").read_bytes()

    def tracks(self, path: Path) -> bool:
        return self._entry(path) in self._index

    def holds(self, path: Path, data: bytes) -> bool:
        """Whether `data` is what was committed or staged at `path`."""
        return any(
            hashlib.new(kind, b"blob %d\0%b" % (len(blob), blob), usedforsecurity=False).digest()
            + self._entry(path)
            in self._index
            for kind in ("sha1", "sha256")
            for blob in {data, data.replace(b"\r\n", b"\n")}
        )

    def _entry(self, path: Path) -> bytes:
        """How an entry ends, behind the hash of its content."""
        name = path.relative_to(self._top).as_posix().encode(errors="surrogateescape")
        return len(name).to_bytes(2, "big") + name + b"\0"
