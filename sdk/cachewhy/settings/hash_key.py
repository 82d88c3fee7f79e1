"""The secret under which every exported hash is made. It never leaves the application."""

import os
from hashlib import blake2b, pbkdf2_hmac
from pathlib import Path

from cachewhy.host.notices import log
from cachewhy.settings import MIN_HASH_KEY_LENGTH, Settings

# A key's id is stored, and guesses at the token can be tried against it. This makes them slow.
_ROUNDS = 50_000


def load(settings: Settings) -> bytes:
    """The configured key, else the token's, else this user's, else one for this process alone."""
    secret = settings.hash_key or _derived_secret(settings.token) or _local_secret(settings)
    return blake2b(os.fsencode(secret), digest_size=32).digest()


def _derived_secret(token: str) -> str | None:
    """The same on every host that has the token. A short token would make a weak key."""
    if len(token) < MIN_HASH_KEY_LENGTH:
        return None
    return pbkdf2_hmac("sha256", token.encode(), b"cachewhy hash key", _ROUNDS).hex()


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
    if settings.tracer_provider is not None or not settings.is_loopback:
        log.warning(
            "cachewhy has neither an ingest token nor CACHEWHY_HASH_KEY, so this host's calls "
            "will not be compared with any other's. Set one of them to the same on every host."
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
