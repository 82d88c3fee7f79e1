"""`cachewhy proxy` in a process of its own."""

import re
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def proxy_process(upstream, endpoint, *options):
    """Yields its `url`. By the end of the block it has sent every span, and has a `log`."""
    command = [sys.executable, "-m", "cachewhy_cli", "proxy", "--port", "0"]
    command += ["--upstream", upstream, "--endpoint", endpoint, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        proxy = SimpleNamespace()
        try:
            proxy.url = re.search(r"Proxy: (\S+)", process.stdout.readline())[1]
            yield proxy
        finally:
            process.terminate()
            proxy.log = process.stdout.read()
