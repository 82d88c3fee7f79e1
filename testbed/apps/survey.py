"""Runs the example applications, and checks each drifting line's location against the truth.

An application's `truth.toml` maps a regular expression for a prompt line to the file that
wrote it, a regular expression for the place in that file, and the library if there is one.
An empty list means that no code wrote the line. `python -m testbed.apps.survey` prints the score.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import msgspec

from cachewhy.model.call import Call
from cachewhy.model.outline import Outline

HERE = Path(__file__).parent
APPS = sorted(truth.parent.name for truth in HERE.glob("*/truth.toml"))


def run(app, folder):
    """Each prompt that the application sent, with its call and outlines."""
    home = shutil.copytree(HERE / app, folder / app, ignore=shutil.ignore_patterns("wheel"))
    site = folder / "site"
    if (HERE / app / "wheel").exists():
        install(HERE / app / "wheel", site)
    client = folder / "client"
    client.mkdir()
    shutil.copy(HERE / "observer.py", client)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(client), str(site)])}
    output = subprocess.check_output([sys.executable, "main.py"], cwd=home, env=environment)
    return msgspec.json.decode(output, type=list[tuple[str, Call, dict[int, Outline]]])


def install(source, site):
    files = {
        path.relative_to(source).as_posix(): path.read_bytes()
        for path in source.rglob("*")
        if path.is_file()
    }
    info = "example-1.0.dist-info"
    files[f"{info}/METADATA"] = "Metadata-Version: 2.1\nName: example\nVersion: 1.0\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    wheel = site.parent / "example-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    options = ["--quiet", "--offline", "--no-cache", "--python", sys.executable, "--target", site]
    subprocess.check_call([sys.executable, "-m", "uv", "pip", "install", *options, wheel])


def grade(app, observed):
    """The grade of each entry of the truth: the worst among the drifting lines it covers."""
    truth = tomllib.loads((HERE / app / "truth.toml").read_text("utf-8"))
    grades = {entry: [] for entry in truth}
    for (before, _, _), (prompt, call, outlines) in pairwise(observed):
        texts = [text for text in prompt.split("\n") if text.strip()]
        lines = [line for section in outlines[call.prompt.hashes[0]] for line in section.lines]
        for text, line in zip(texts, lines, strict=True):
            if text not in before.split("\n"):
                (entry,) = (entry for entry in truth if re.match(entry, text.strip()))
                found = [(place.file, place.line, place.library) for place in line.locations]
                grades[entry].append(_grade(found, truth[entry] and _place(app, *truth[entry])))
    order = ["wrong", "missed", "among several", "right", "rightly none"]
    return {entry: min(found, key=order.index) for entry, found in grades.items()}


def _place(app, file, pattern, library=""):
    (path,) = (path for path in (HERE / app / file, HERE / app / "wheel" / file) if path.exists())
    text = path.read_text("utf-8")
    (match,) = re.finditer(pattern, text, re.MULTILINE)
    return file, text.count("\n", 0, match.start()) + 1, library


def _grade(found, true):
    if not found:
        return "missed" if true else "rightly none"
    if true not in found:
        return "wrong"
    return "right" if len(found) == 1 else "among several"


if __name__ == "__main__":
    total = Counter()
    for app in sys.argv[1:] or APPS:
        with tempfile.TemporaryDirectory() as folder:
            grades = grade(app, run(app, Path(folder)))
        total.update(grades.values())
        print(
            app, {entry: grade for entry, grade in grades.items() if "right" not in grade} or "ok"
        )
    print(dict(total))
