"""Empty databases for tests, and PgBouncer in front of one."""

import itertools
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from testbed.otlp_sink import wait_until
from testbed.ports import free_port
from testbed.postgres import PASSWORD, USER, find_programs, postgres_server
from tests.support.programs import require_program
from tests.support.sweeps import sweep

_PGBOUNCER = """
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
"""

# For a long test in which the kind of database plays a small part.
slow_on_postgres = pytest.mark.parametrize(
    "new_location", sweep(["sqlite", "postgres"], 1), indirect=True
)


@contextmanager
def pooled(url):
    """The URL of a PgBouncer in transaction mode, which hands its few sessions out in turn."""
    program = require_program("pgbouncer", "/usr/sbin/pgbouncer")
    direct, port = make_url(url), free_port()
    with tempfile.TemporaryDirectory(prefix="cachewhy-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"cachewhy" "{PASSWORD}"')
        Path(folder, "ini").write_text(_PGBOUNCER.format(server=direct.port, port=port))
        options = {"cwd": folder, "user": USER, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([program, "ini"], **options) as process:
            try:
                wait_until(lambda: _listens(port))
                yield direct.set(port=port).render_as_string(hide_password=False)
            finally:
                process.terminate()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def shared_postgres():
    if not find_programs():
        pytest.skip("PostgreSQL 15 or later is not installed. Put its initdb on the PATH.")
    with postgres_server("-c fsync=off -c max_wal_size=48MB -c checkpoint_flush_after=0") as server:
        yield server


@pytest.fixture
def postgres(shared_postgres):
    yield shared_postgres
    # At once, since files that have reached the disk take far longer to delete.
    shared_postgres.drop_databases()


@pytest.fixture(params=["sqlite", "postgres"])
def new_location(request, tmp_path):
    """Makes empty databases. A test that uses it runs on both kinds."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    paths = (tmp_path / f"calls{n}.db" for n in itertools.count())
    return lambda: next(paths)
