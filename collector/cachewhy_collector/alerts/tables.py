"""The alerts' tables. None holds a channel's URL."""

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field, SQLModel

from cachewhy_collector.store.tables import table


class AlertRow(SQLModel, table=True):
    __tablename__ = "alert"

    service: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    fault: str
    fired: int
    recovered: int | None
    # How many of its two messages were queued. With none, late calls may still revise the alert.
    announced: int
    body: str


class EvaluatedRow(SQLModel, table=True):
    """An hour's sums when the rules last saw it. If they differ now, it is judged again."""

    __tablename__ = "evaluated"

    service: str = Field(primary_key=True)
    hour: int = Field(primary_key=True)
    calls: int
    lost_tokens: int = Field(sa_type=BigInteger)
    blames: int


class DeliveryRow(SQLModel, table=True):
    """One message for one channel. It is pending while it is `due`."""

    __tablename__ = "delivery"
    __table_args__ = (Index("delivery_by_due", "due"),)

    alert: str = Field(primary_key=True)
    recovery: bool = Field(primary_key=True)
    channel: str = Field(primary_key=True)
    title: str
    body: str
    queued: float = Field(sa_type=Double)
    attempts: int
    due: float | None = Field(sa_type=Double)
    sent: float | None = Field(sa_type=Double)
    # Why it was dropped.
    unsent: str | None


class ChannelRow(SQLModel, table=True):
    __tablename__ = "channel"

    id: str = Field(primary_key=True)
    name: str
    # In the setting, from 1.
    position: int
    last_success: float | None = Field(sa_type=Double)
    last_failure: float | None = Field(sa_type=Double)
    last_error: str | None
    last_test: float | None = Field(sa_type=Double)
    test_error: str | None


class MuteRow(SQLModel, table=True):
    """With `until` it covers every alert of the fault, and without it only this `alert`."""

    __tablename__ = "mute"

    service: str = Field(primary_key=True)
    fault: str = Field(primary_key=True)
    alert: str
    until: float | None = Field(sa_type=Double)


ALERT = table(AlertRow)
EVALUATED = table(EvaluatedRow)
DELIVERY = table(DeliveryRow)
CHANNEL = table(ChannelRow)
MUTE = table(MuteRow)
