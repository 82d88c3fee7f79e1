"""Every table. Citus spreads those that grow with the calls by call or by hash.

Calls and pieces are what arrived. Verdicts and rollups are derived, and can be made again.
"""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, Table, text
from sqlmodel import Field, SQLModel

_CLUSTERED = {"sqlite_with_rowid": False}
# Spelled out, since a partial index serves only queries that repeat its condition.
IS_STALE = text("stale > 0")


def _spread(column: str) -> dict[str, Any]:
    return {"info": {"distributed_by": column}}


def _key(**options: Any) -> Any:
    return Field(primary_key=True, **options)


def _big() -> Any:
    return Field(sa_type=BigInteger)


def _real() -> Any:
    return Field(sa_type=Double)


class ServiceRow(SQLModel, table=True):
    __tablename__ = "service"

    service: str = _key()
    # Changes whenever the diagnosis writes.
    turn: int = _big()


class ModelRow(SQLModel, table=True):
    """A model that a service has used. Days count from the epoch, here and below."""

    __tablename__ = "model"

    service: str = _key()
    model: str = _key()
    used: int


class DayRow(SQLModel, table=True):
    """A day on which calls started, and the days on which they arrived."""

    __tablename__ = "day"

    service: str = _key()
    day: int = _key()
    first_arrival: int
    last_arrival: int
    state: str
    # Its keys were deleted.
    forgotten: bool


class CallRow(SQLModel, table=True):
    __tablename__ = "call"
    __table_args__ = (
        Index("call_by_trace", "trace"),
        Index("call_by_response", "response"),
        _spread("id"),
    )

    service: str = _key()
    # Begins with the start time, so ids sort as calls started.
    id: str = _key()
    # Digests of ids, here and in a verdict's `conversation`: an index of them is a fifth the size.
    trace: int | None = _big()
    response: int | None = _big()
    body: bytes


class PieceRow(SQLModel, table=True):
    """What calls share, kept once: a run of segments or lines, an outline, a section, or fields."""

    __tablename__ = "piece"
    __table_args__ = (Index("piece_by_use", "service", "brief", "used"), _spread("hash"))

    service: str = _key()
    hash: int = _key(sa_type=BigInteger)
    body: bytes
    # The day on which it last arrived.
    used: int
    # It has only ever outlined messages, and goes with the keys.
    brief: bool


class PendingRow(SQLModel, table=True):
    """A call that waits for a diagnosis."""

    __tablename__ = "pending"
    __table_args__ = (_CLUSTERED | _spread("call_id"),)

    service: str = _key()
    reason: int = _key()
    call_id: str = _key()
    mark: int = _key(sa_type=BigInteger)
    shard: int


class AwaitedRow(SQLModel, table=True):
    """A piece that had not arrived when a call needed it."""

    __tablename__ = "awaited"
    __table_args__ = (_CLUSTERED | _spread("hash"),)

    service: str = _key()
    hash: int = _key(sa_type=BigInteger)
    call_id: str = _key()


class KeyRow(SQLModel, table=True):
    """The calls under a key in one half-minute, or those that looked there."""

    __tablename__ = "lookup_key"
    __table_args__ = (_CLUSTERED | _spread("hash"),)

    service: str = _key()
    day: int = _key()
    hash: int = _key(sa_type=BigInteger)
    role: int = _key()
    slot: int = _key()
    turn: int = _key(sa_type=BigInteger)
    since: int = _big()
    body: bytes


class FilingRow(SQLModel, table=True):
    """What a call put into the keys and the sums. It is kept as long as the keys."""

    __tablename__ = "filing"
    __table_args__ = (_spread("call_id"),)

    service: str = _key()
    call_id: str = _key()
    findings: str
    body: bytes


class ResultRow(SQLModel, table=True):
    """The counts of a background response, kept as long as keys in case they overtook its call."""

    __tablename__ = "result"
    __table_args__ = (_spread("response"),)

    response: int = _key(sa_type=BigInteger)
    id: str = _key()
    service: str
    arrived: int
    body: bytes


class SeatRow(SQLModel, table=True):
    """A collector changes its beat while there is work to share."""

    __tablename__ = "seat"

    number: int = _key()
    beat: int = _big()


class VerdictRow(SQLModel, table=True):
    __tablename__ = "verdict"
    __table_args__ = (
        Index("verdict_by_conversation", "service", "conversation"),
        Index("verdict_by_agent", "service", "agent", "call_id"),
        _CLUSTERED | _spread("call_id"),
    )

    service: str = _key()
    call_id: str = _key()
    conversation: int = _big()
    agent: int = _big()
    body: bytes


class ConversationRow(SQLModel, table=True):
    """`body` has its sums, and the other columns repeat what lists go by."""

    __tablename__ = "conversation"
    __table_args__ = (
        Index(
            "conversation_by_time", "last_second", "first_second", "cost", "lost_tokens", "origins"
        ),
        Index(
            "conversation_by_loss", "cost", "lost_tokens", "last_second", "first_second", "origins"
        ),
        Index("conversation_stale", "stale", sqlite_where=IS_STALE, postgresql_where=IS_STALE),
        _CLUSTERED | _spread("digest"),
    )

    digest: int = _key(sa_type=BigInteger)
    service: str = _key()
    first_second: int = _big()
    last_second: int = _big()
    cost: float = _real()
    lost_tokens: int = _big()
    origins: str
    # How often it was marked to be summed anew, since it last was.
    stale: int = _big()
    body: bytes


class AgentRow(SQLModel, table=True):
    __tablename__ = "agent"

    service: str = _key()
    agent: str = _key()
    first_minute: int
    # The day of the call that `sketch` is from.
    used: int
    sketch: bytes


class _Rollup(SQLModel):
    """Calls of one origin, in the `grain` minutes from `minute` on."""

    service: str = _key()
    grain: int = _key()
    minute: int = _key()
    environment: str = _key()
    model: str = _key()
    release: str = _key()
    agent: str = _key()


class _Summed(_Rollup):
    """`Sums` tells what counts."""

    calls: int
    missed_calls: int
    unknown_calls: int
    promptless_calls: int
    hidden_calls: int
    prompt_tokens: int = _big()
    read_tokens: int = _big()
    write_tokens: int = _big()
    new_tokens: int = _big()
    excused_tokens: int = _big()
    lost_tokens: int = _big()
    unjudged_tokens: int = _big()
    uncounted_tokens: int = _big()
    unpriced_tokens: int = _big()
    priced_tokens: int = _big()
    cost: float = _real()
    spend: float = _real()
    saved: float = _real()
    write_cost: float = _real()


class TrafficRow(_Summed, table=True):
    __tablename__ = "traffic"
    __table_args__ = (_CLUSTERED,)

    cause: str = _key()
    # The calls continue a conversation, as against opening one.
    continues: bool = _key()
    first_minute: int


class TagRow(_Summed, table=True):
    __tablename__ = "tag"
    __table_args__ = (_CLUSTERED,)

    tag: str = _key()
    value: str = _key()


class LossRow(_Rollup, table=True):
    """Occurrences of one finding that point to the same fix."""

    __tablename__ = "loss"
    __table_args__ = (Index("loss_by_finding", "finding", "grain", "minute"),)

    finding: str = _key()
    vote: str = _key()
    cause: str
    calls: int
    lost_tokens: int = _big()
    unpriced_tokens: int = _big()
    cost: float = _real()
    estimated: int
    detail: str
    first_seen: float = _real()
    last_seen: float = _real()
    # JSON whose first field is a call's id, so the greatest is the latest.
    latest: str


class AsideRow(SQLModel, table=True):
    """A call that cachewhy failed on."""

    __tablename__ = "aside"

    service: str = _key()
    minute: int = _key()
    call_id: str = _key()


class DroppedRow(SQLModel, table=True):
    """How many calls an SDK had dropped in all, by some minute."""

    __tablename__ = "dropped"

    service: str = _key()
    sender: str = _key()
    total: int = _key()
    minute: int


class ChoiceRow(SQLModel, table=True):
    """What the user chose for a finding."""

    __tablename__ = "choice"

    finding: str = _key()
    service: str
    ignored: bool
    fix_class: str | None


class ReviewRow(SQLModel, table=True):
    """A service's plan and the states of its findings, as last worked out."""

    __tablename__ = "review"

    service: str = _key()
    stale: bool
    body: bytes
    # How often it was marked stale.
    changes: int = _big()
    # The last attempt failed, so `body` is older.
    failed: bool


class HashKeyRow(SQLModel, table=True):
    """The one key under which collectors hash the prompts in other emitters' spans."""

    __tablename__ = "hash_key"

    id: int = _key()
    secret: bytes


class LogoutRow(SQLModel, table=True):
    __tablename__ = "logout"

    session: str = _key()
    expires: int = _big()


def table(row: type[SQLModel]) -> Table:
    return SQLModel.metadata.tables[str(row.__tablename__)]


SERVICE = table(ServiceRow)
MODEL = table(ModelRow)
DAY = table(DayRow)
CALL = table(CallRow)
PIECE = table(PieceRow)
PENDING = table(PendingRow)
KEY = table(KeyRow)
FILING = table(FilingRow)
RESULT = table(ResultRow)
SEAT = table(SeatRow)
AWAITED = table(AwaitedRow)
VERDICT = table(VerdictRow)
CONVERSATION = table(ConversationRow)
AGENT = table(AgentRow)
TAG = table(TagRow)
TRAFFIC = table(TrafficRow)
LOSS = table(LossRow)
ASIDE = table(AsideRow)
DROPPED = table(DroppedRow)
CHOICE = table(ChoiceRow)
REVIEW = table(ReviewRow)
HASH_KEY = table(HashKeyRow)
LOGOUT = table(LogoutRow)

# Citus writes to a table that is not sharded one transaction at a time.
for _table in SQLModel.metadata.tables.values():
    if "service" in _table.primary_key.columns:
        _table.info.setdefault("distributed_by", "service")
