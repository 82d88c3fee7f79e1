"""The SQLite file of a real `cachewhy serve`: stopped, copied, restored, and out of room."""

import resource
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from cachewhy_collector.store.database import Database, UnusableDatabase
from cachewhy_collector.store.engines.sqlite import back_up
from testbed.collector import served, stored_calls
from testbed.otlp_sink import wait_until
from tests.collector.spans import good_span, protobuf


def send(url, calls):
    body = protobuf(*(good_span() for _ in range(calls)))
    headers = {"content-type": "application/x-protobuf"}
    return httpx2.post(f"{url}/v1/traces", content=body, headers=headers, timeout=60).status_code


def serve(path, calls, ending):
    with served(path, "--no-grpc") as (process, url):
        assert send(url, calls) == 200
        process.send_signal(ending)
        process.wait()


def calls_in(path):
    with closing(Database(path)) as database:
        return len(stored_calls(database, "shop"))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_after_a_clean_stop_the_one_file_is_the_whole_database(ending, tmp_path):
    path = tmp_path / "calls.db"
    serve(path, 3, ending)
    assert not Path(f"{path}-wal").exists()
    copy = shutil.copy(path, tmp_path / "copy.db")
    serve(path, 4, ending)
    shutil.copy(copy, path)
    assert calls_in(path) == 3


@pytest.mark.parametrize("copy", [back_up, shutil.copy])
def test_a_backup_that_is_copied_over_a_crashed_database_is_refused_unharmed(copy, tmp_path):
    backup, path = tmp_path / "backup.db", tmp_path / "calls.db"
    with closing(Database(tmp_path / "old.db")) as database, database.write() as connection:
        connection.exec_driver_sql("PRAGMA user_version = 7")
    copy(tmp_path / "old.db", backup)
    serve(path, 4, signal.SIGKILL)
    shutil.copy(backup, path)
    with pytest.raises(UnusableDatabase, match=r"calls.db-wal is the log .* delete that log"):
        Database(path)
    assert path.read_bytes() == backup.read_bytes()
    Path(f"{path}-wal").unlink()
    assert calls_in(path) == 0
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (7,)


def test_a_crashed_database_keeps_what_is_in_its_log(tmp_path):
    serve(path := tmp_path / "calls.db", 4, signal.SIGKILL)
    assert (Path(f"{path}-wal").stat().st_size > 0, calls_in(path)) == (True, 4)


def test_collectors_may_open_and_close_one_file_at_once(tmp_path):
    assert calls_in(path := tmp_path / "calls.db") == 0
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(calls_in, [path] * 12)) == [0] * 12


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux limits another process.")
@pytest.mark.slow
def test_a_full_disk_shows_until_there_is_room_again(tmp_path):
    def state():
        ready, page = (httpx2.get(url + page, timeout=60) for page in ("/readyz", "/"))
        return ready.status_code, "disk is full" in page.raise_for_status().text

    with served(path := tmp_path / "calls.db", "--no-grpc") as (process, url):
        assert (send(url, 1), state()) == (200, (200, False))
        limit = Path(f"{path}-wal").stat().st_size + 200_000
        before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, before[1]))
        assert (send(url, 3000), state()) == (503, (503, True))
        time.sleep(1.1)  # Past a trial for room.
        assert state() == (503, True)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)
        wait_until(lambda: state() == (200, False))
        assert send(url, 3000) == 200
