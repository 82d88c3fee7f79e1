"""A real llama-server on a loopback port, serving the tiny model."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from testbed import tiny_gguf
from testbed.ports import free_port

HOST = "127.0.0.1"
STARTUP_SECONDS = 60
# One slot and no RAM cache, so a call reads exactly the prefix it shares with the call before.
FLAGS = "--alias tiny --offline --no-ui -t 1 -tb 1 -c 65536 -np 1 --cache-ram 0"


def find_llama_server() -> str | None:
    """Return the program that `LLAMA_SERVER` names or, with that unset, the one on PATH."""
    return shutil.which(os.environ.get("LLAMA_SERVER") or "llama-server")


@contextmanager
def llama_server() -> Iterator[str]:
    """Run the engine and yield its base URL, such as `http://127.0.0.1:41234`.

    The anthropic client takes that URL as it is. The openai client wants `/v1` added.
    """
    program = find_llama_server()
    if program is None:
        raise FileNotFoundError("llama-server was not found: put it on PATH or set LLAMA_SERVER.")
    with tempfile.TemporaryDirectory() as folder:
        model, log = Path(folder, "tiny.gguf"), Path(folder, "server.log")
        tiny_gguf.write(model)
        port = free_port()
        command = [program, "-m", str(model), "--host", HOST, "--port", str(port), *FLAGS.split()]
        with log.open("wb") as output:
            process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        try:
            _wait_until_healthy(process, port, log)
            yield f"http://{HOST}:{port}"
        finally:
            process.kill()  # It holds nothing worth a clean shutdown.
            process.wait()


def _wait_until_healthy(process: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if _is_healthy(port):
            return
        time.sleep(0.05)
    raise RuntimeError(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")


def _is_healthy(port: int) -> bool:
    try:
        with closing(HTTPConnection(HOST, port, timeout=1)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
