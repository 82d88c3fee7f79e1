"""The secret under which every exported hash is made. It never leaves the application."""

import os
from hashlib import blake2b
from pathlib import Path

from cachewhy.notices import log
from cachewhy.settings import MIN_HASH_KEY_LENGTH, Settings


def load(settings: Settings) -> bytes:
    """The configured key, else the one kept for this user, else one for this process alone."""
    secret = settings.hash_key or _local_secret(settings)
    return blake2b(os.fsencode(secret), digest_size=32).digest()


def _local_secret(settings: Settings) -> str:
    try:
        secret = _kept_secret(state_folder() / "hash-key")
    except (OSError, RuntimeError, ValueError) as error:
        log.warning(
            "cachewhy cannot keep a hash key (%s), so this process's calls will not be compared "
            "with any other's. Set CACHEWHY_HASH_KEY to a secret that they all share.",
            error,
        )
        return _new_secret()
    if settings.tracer_provider is None and not settings.is_loopback:
        log.warning(
            "cachewhy sends to %s without CACHEWHY_HASH_KEY, so this host's calls will not be "
            "compared with any other's. Set it to the same secret on every host.",
            settings.endpoint,
        )
    return secret


def state_folder() -> Path:
    folder = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return (Path(folder) if folder else Path.home() / ".local" / "state") / "cachewhy"


def _kept_secret(path: Path) -> str:
    if not path.exists():
        _create(path)
    secret = path.read_text(encoding="ascii").strip()
    if len(secret) < MIN_HASH_KEY_LENGTH:
        raise ValueError(f"{path} is damaged")
    return secret


def _create(path: Path) -> None:
    """A link appears whole and never replaces a file, so racing processes agree on one key."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    draft.touch(mode=0o600, exist_ok=False)
    try:
        draft.write_text(f"{_new_secret()}\n", encoding="ascii")
        path.hardlink_to(draft)
    except FileExistsError:
        pass
    finally:
        draft.unlink()


def _new_secret() -> str:
    return os.urandom(32).hex()
