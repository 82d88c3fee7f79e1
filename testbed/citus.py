"""A Citus cluster of our own on loopback, which stands in for one PostgreSQL server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psycopg

from testbed.postgres import PASSWORD, find_programs, postgres_server

_SETTINGS = (
    "-c shared_preload_libraries=citus -c citus.local_hostname=127.0.0.1 "
    "-c citus.node_conninfo=sslmode=prefer -c citus.recover_2pc_interval=2s"
)


def has_citus():
    programs = find_programs()
    return bool(programs and any(programs.parent.glob("lib/**/citus.*")))


class Cluster:
    def __init__(self, coordinator, *workers):
        self.coordinator, self.workers, self.nodes = coordinator, workers, (coordinator, *workers)
        self.start, self.stop = coordinator.start, coordinator.stop
        self.execute, self.disconnect_all = coordinator.execute, coordinator.disconnect_all

    def new_database(self):
        return self.join(self.coordinator.new_database())

    def join(self, url):
        """Makes a Citus database of the coordinator's latest."""
        for worker in self.workers:
            worker.new_database()

        def install(node):
            with psycopg.connect(node.url(url.rpartition("/")[2])) as connection:
                connection.execute("CREATE EXTENSION citus")
                login = "INSERT INTO pg_dist_authinfo VALUES (0, 'cachewhy', %s)"
                connection.execute(login, [f"password={PASSWORD}"])

        with ThreadPoolExecutor() as pool:
            list(pool.map(install, self.nodes))
        with psycopg.connect(url, autocommit=True) as connection:
            add = "SELECT citus_set_coordinator_host('127.0.0.1', %s::int)"
            for node in self.nodes:
                connection.execute(add, [node.port])
                add = "SELECT citus_add_node('127.0.0.1', %s::int)"
        return url

    def rows(self, url, table, service):
        """How many of the service's rows each worker holds."""
        count = f"SELECT count(*) FROM %s WHERE service = '{service}'"
        query = (
            "SELECT nodeport, sum(result::int) FROM run_command_on_placements(%s, %s) GROUP BY 1"
        )
        with psycopg.connect(url) as connection:
            by_port = dict(connection.execute(query, [table, count]).fetchall())
        return [by_port[worker.port] for worker in self.workers]

    def drop_databases(self):
        for node in self.nodes:
            node.drop_databases()


@contextmanager
def citus_cluster(settings="", workers=2):
    with ExitStack() as stack:
        servers = (postgres_server(f"{_SETTINGS} {settings}") for _ in range(1 + workers))
        yield Cluster(*map(stack.enter_context, servers))
