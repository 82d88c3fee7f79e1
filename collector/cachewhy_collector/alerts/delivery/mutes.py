"""A mute holds back the messages about one fault, for a time or until its alert is over."""

from sqlalchemy import Connection, delete, or_, select

from cachewhy_collector.alerts.tables import ALERT, MUTE
from cachewhy_collector.store.engines.bulk import upsert


def mute(connection: Connection, alert: str, until: float | None) -> bool:
    """Whether there is such an alert. A time also covers the fault's next alerts."""
    rows = connection.execute(select(ALERT.c.service, ALERT.c.fault).where(ALERT.c.id == alert))
    mutes = [row._asdict() | {"alert": alert, "until": until} for row in rows]
    upsert(connection, MUTE, mutes)
    return bool(mutes)


def unmute(connection: Connection, alert: str) -> bool:
    row = connection.execute(select(ALERT).where(ALERT.c.id == alert)).first()
    if row:
        connection.execute(delete(MUTE).filter_by(service=row.service, fault=row.fault))
    return bool(row)


def in_force(connection: Connection, now: float) -> dict[str, float | None]:
    """By alert, the time at which its mute ends, if it has one."""
    a, m = ALERT.c, MUTE.c
    covers = or_(m.until > now, m.until.is_(None) & (m.alert == a.id))
    rows = select(a.id, m.until).where(m.service == a.service, m.fault == a.fault, covers)
    return dict(connection.execute(rows).all())
