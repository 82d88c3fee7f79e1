"""What a collector does about records that are not the SDK's: it hashes them and counts once."""

from collections.abc import Sequence

from cachewhy.model.call import Call
from cachewhy_collector.ingest import same_call
from cachewhy_collector.ingest.emitters.reader import SpanReader
from cachewhy_collector.ingest.names import Shown
from cachewhy_collector.store import hash_key
from cachewhy_collector.store.database import Database
from cachewhy_collector.store.records import duplicates


class Others:
    def __init__(self, database: Database, store_headings: bool) -> None:
        self._database = database
        self._reader: SpanReader | None = None
        self._shown = Shown.HEADINGS if store_headings else Shown.TOOL_NAMES

    def reader(self) -> SpanReader:
        if self._reader is None:
            with self._database.write() as connection:
                key = hash_key.made(connection)
            self._reader = SpanReader(key, self._shown)
        return self._reader

    def count_once(self, saved: Sequence[Call]) -> None:
        """Removes the lesser of any duplicates of these calls.

        It runs after their commit, so that of two collectors the later one sees both records.
        """
        if any(call.emitter for call in saved):
            self.reader()
        with self._database.read() as connection:
            # The key shows that another emitter was ever seen, which spares most sites the search.
            if hash_key.kept(connection) is None:
                return
            ever = {call.trace_id for call in saved if call.emitter == same_call.RECORDING}
            related = duplicates.related(connection, saved, same_call.WINDOW_SECONDS, ever)
        if redundant := same_call.redundant(related):
            with self._database.write() as connection:
                duplicates.remove(connection, [related[position] for position in redundant])
