"""The lines that apply fix strings. Whatever a name holds, it stays one string."""

import json
import shlex
from collections.abc import Sequence


def in_python(strings: Sequence[str]) -> str:
    return f"cachewhy.instrument(fixes={json.dumps(list(strings), ensure_ascii=False)})"


def in_shell(strings: Sequence[str]) -> str:
    options = " ".join(f"--fix {shlex.quote(string)}" for string in strings)
    return f"cachewhy proxy --upstream URL {options}"
