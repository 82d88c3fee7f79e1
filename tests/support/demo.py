"""`cachewhy demo` in a process of its own."""

import os
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace

from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.sums import queries

COMMAND = (sys.executable, "-m", "cachewhy_cli")


@contextmanager
def demo_process(folder, command=COMMAND, **environment):
    """Starts the demo on a free port, with `folder` for its temporary files, and ends it after."""
    with subprocess.Popen(
        [*command, "demo", "--port", "0"],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def running_demo(folder, command=COMMAND, **environment):
    """The demo, once it has printed its address."""
    with demo_process(folder, command, **environment) as process:
        printed = ""
        while not (url := re.search(r"http://\S+", printed)):
            line = process.stdout.readline()
            assert line, process.stderr.read()
            printed += line
        [database] = folder.glob("cachewhy-demo-*/demo.db")
        yield SimpleNamespace(process=process, url=url[0], printed=printed, database=database)


def findings_of(demo):
    with closing(Database(demo.database)) as database, database.read() as connection:
        return queries.findings_in(connection, queries.Scope(), Rules())


def press_ctrl_c(process):
    """As a terminal does, to the whole process group."""
    os.killpg(process.pid, signal.SIGINT)
