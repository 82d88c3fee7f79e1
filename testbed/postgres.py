"""A PostgreSQL server of our own on loopback, with throwaway databases."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from testbed.ports import free_port

PASSWORD = "s3cret-word"
# PostgreSQL and PgBouncer refuse to run as root.
USER = "nobody" if os.geteuid() == 0 else None


def find_programs():
    """The folder of initdb. Debian keeps it off the PATH."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(path).resolve().parent for path in found if path), None)


class Server:
    def __init__(self, folder, settings):
        self._programs, self._folder, self._settings = find_programs(), folder, settings
        self._names = []
        if USER:
            shutil.chown(folder, USER)
        self.port = free_port()
        (folder / "password").write_text(PASSWORD)
        login = "--username=cachewhy", "--pwfile=password", "--auth=password"
        self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *login)

    def start(self):
        address = f"-h 127.0.0.1 -p {self.port} -k ''"
        self._run("pg_ctl", "start", "--log=log", "-o", f"{address} {self._settings}")

    def stop(self):
        """As in a crash: the next start has to recover."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, name):
        return f"postgresql://cachewhy:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        """It sorts text by a language's rules, as most do, and unlike SQLite."""
        self._names.append(name := f"test{len(self._names)}")
        collation = "LOCALE_PROVIDER icu ICU_LOCALE 'en-u-kn'"
        self.execute(f"CREATE DATABASE {name} TEMPLATE template0 {collation}")
        return self.url(name)

    def drop_databases(self):
        while self._names:
            self.execute(f"DROP DATABASE {self._names.pop()} WITH (FORCE)")

    def disconnect_all(self):
        others = "pg_stat_activity WHERE datname LIKE 'test%'"
        self.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=USER, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@contextmanager
def postgres_server(settings=""):
    with tempfile.TemporaryDirectory(prefix="cachewhy-postgres-") as folder:
        server = Server(Path(folder), settings)
        server.start()
        try:
            yield server
        finally:
            server.stop()
