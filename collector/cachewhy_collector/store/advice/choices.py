"""What the user chose for findings. A choice from before agents holds for each agent's finding."""

from msgspec import Struct
from sqlalchemy import Connection, select

from cachewhy.model.outline import FixClass
from cachewhy_collector.diagnosis.tally import fault_of
from cachewhy_collector.store.engines.bulk import upsert
from cachewhy_collector.store.tables import CHOICE


class Choice(Struct, frozen=True):
    ignored: bool = False
    fix_class: FixClass | None = None


class Choices(Struct):
    by_finding: dict[str, Choice] = {}

    def __getitem__(self, finding: str) -> Choice:
        return self.by_finding.get(finding) or self.by_finding.get(fault_of(finding)) or Choice()

    def ignores(self, finding: str) -> bool:
        return self[finding].ignored


def of(connection: Connection, service: str | None = None) -> Choices:
    rows = select(CHOICE.c.finding, CHOICE.c.ignored, CHOICE.c.fix_class)
    own = rows if service is None else rows.where(CHOICE.c.service == service)
    return Choices({id: Choice(*values) for id, *values in connection.execute(own)})


def save(connection: Connection, service: str, finding: str, choice: Choice) -> None:
    values = {"ignored": choice.ignored, "fix_class": choice.fix_class}
    upsert(connection, CHOICE, [{"finding": finding, "service": service, **values}])
