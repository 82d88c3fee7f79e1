"""What only a cluster can get wrong."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sqlalchemy import func, select
from sqlmodel import SQLModel

from cachewhy_collector.store.database import Unavailable
from cachewhy_collector.store.engines import citus
from cachewhy_collector.store.tables import CALL
from testbed import kills
from testbed.collector import results
from tests.collector.spans import drifting, good_span
from tests.test_container import SECRETS, compose_config

SERVICES = [f"shop {n}" for n in range(8)]


def test_a_database_that_gains_citus_is_distributed_with_all_it_holds(postgres, open_collector):
    collector = open_collector(url := postgres.coordinator.new_database())
    collector.send([span for name in SERVICES for span in drifting(3, service=name)])
    before = results(collector.settle().database)
    postgres.join(url)
    for _ in range(2):
        collector.restart()
        assert results(collector.database) == before
    with collector.database.read() as connection:
        placed = "SELECT table_name::text, distribution_column FROM citus_tables"
        columns = {name.strip('"'): column for name, column in connection.exec_driver_sql(placed)}
    del columns["barrier"]
    tables = SQLModel.metadata.tables.items()
    assert columns == {name: table.info.get("distributed_by", "<none>") for name, table in tables}
    first, second = map(sum, zip(*(postgres.rows(url, "call", s) for s in SERVICES), strict=True))
    assert (first + second, min(first, second) > 0) == (3 * len(SERVICES), True)


def test_a_read_sees_a_commit_on_every_worker_or_on_none(collector):
    def write():
        for _ in range(40):
            collector.send([good_span(service=name) for name in SERVICES])

    counts = set()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        while not writing.done():
            with collector.database.read() as connection:
                own = (select(func.count()).where(CALL.c.service == name) for name in SERVICES)
                counts.add(frozenset(map(connection.scalar, own)))
        writing.result()
    assert (len(counts) > 1, {len(seen) for seen in counts}) == (True, {1})


def test_nothing_is_read_while_a_crash_has_left_a_commit_unfinished(collector, postgres):
    url = postgres.workers[0].url(collector.path.rpartition("/")[2])
    with psycopg.connect(url, autocommit=True) as worker:
        worker.execute("BEGIN; SET LOCAL citus.enable_ddl_propagation = off")
        worker.execute(citus.BEFORE_COMMIT.partition(";")[2])
        worker.execute("PREPARE TRANSACTION 'unfinished'")
        try:
            with pytest.raises(Unavailable):
                results(collector.database)
        finally:
            worker.execute("COMMIT PREPARED 'unfinished'")
    assert results(collector.database)["verdict"] == []


def test_kills_of_collectors_and_a_worker_lose_and_double_nothing(postgres):
    url = postgres.new_database()
    outcome = kills.run(url, kills=1, collectors=3, postgres=postgres.workers[0])
    assert (outcome.lost, outcome.counted_twice, outcome.same_results) == (0, 0, True)


def test_the_compose_profile_sets_a_cluster_up(postgres, open_collector):
    chosen = {"COMPOSE_PROFILES": "citus", "CITUS_IMAGE": "citusdata/citus"}
    services = json.loads(compose_config(SECRETS | chosen).stdout)["services"]
    nodes, setup = ("postgres", "citus-1", "citus-2"), services["citus-setup"]
    assert all("--shared_preload_libraries=citus" in services[node]["command"] for node in nodes)
    url, *_ = [node.new_database() for node in postgres.nodes]
    here = {
        "NODES": " ".join(f"127.0.0.1:{node.port}" for node in postgres.nodes),
        "PGDATABASE": url.rpartition("/")[2],
    }
    command = [*setup["entrypoint"], setup["command"][0].replace("$$", "$")]
    for _ in range(2):
        subprocess.run(command, env=os.environ | setup["environment"] | here, check=True)
        open_collector(url).send([good_span(service=name) for name in SERVICES])
    first, second = map(sum, zip(*(postgres.rows(url, "call", s) for s in SERVICES), strict=True))
    assert (first + second, min(first, second) > 0) == (2 * len(SERVICES), True)


def test_one_service_spreads_over_the_workers(collector, postgres):
    collector.send(drifting(30))
    collector.settle()
    for table in ("call", "verdict", "piece", "lookup_key", "filing"):
        assert min(postgres.rows(collector.path, table, "shop")) > 0
