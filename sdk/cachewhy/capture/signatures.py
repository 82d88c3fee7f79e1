"""Has a changed request signed by whoever signed the original.

boto3, LiteLLM and the vendors' own Bedrock clients all sign through botocore, and only then hand
the request to their HTTP library.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial, wraps
from hashlib import sha256
from importlib import import_module
from typing import Any

from cachewhy.host.guard import guard
from cachewhy.host.memo import Memo

# Takes a URL and a new body, and gives the headers to set.
Sign = Callable[[str, bytes], dict[str, str]]

_SIGNED = re.compile(r"AWS4-.*SignedHeaders=([^,]+)")
_BODY_HASH = "x-amz-content-sha256"
# They vouch for the body in a way that cannot be renewed here.
_SEALS = ("content-md5", "content-digest", "digest", "signature", "x-signature", _BODY_HASH)
# A signer is needed from a request's signing to its sending.
_signers: Memo[str, Any] = Memo(256)


def noting(add_auth: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a botocore signer's `add_auth`."""

    @wraps(add_auth)
    def note(signer: Any, request: Any) -> Any:
        result = add_auth(signer, request)
        with guard:
            if request.method == "POST":
                _signers.put(request.headers.get("Authorization", ""), signer)
        return result

    return note


def signer(headers: Mapping[str, str]) -> Sign | None:
    """None if the request's body must not change."""
    if signed := _SIGNED.match(headers.get("authorization", "")):
        known = _signers.get(headers["authorization"])
        covered = {name: headers[name] for name in signed[1].split(";") if name in headers}
        return known and partial(_sign, known, covered)
    return None if any(name in headers for name in _SEALS) else _unsigned


def _sign(signer: Any, covered: dict[str, str], url: str, body: bytes) -> dict[str, str]:
    renewed = {**_unsigned(url, body), _BODY_HASH: sha256(body).hexdigest()}
    headers = {name: renewed.get(name, value) for name, value in covered.items()}
    request = import_module("botocore.awsrequest").AWSRequest("POST", url, headers, body)
    signer.add_auth(request)
    return _unsigned(url, body) | {name.lower(): value for name, value in request.headers.items()}


def _unsigned(url: str, body: bytes) -> dict[str, str]:
    return {"content-length": str(len(body))}
