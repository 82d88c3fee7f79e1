"""The names that pages give to causes, classes and kinds of segment."""

from cachewhy.model.call import Kind
from cachewhy_collector.diagnosis.verdict import Cause

CAUSES = {
    Cause.HIT: "Hit",
    Cause.COLD: "Cold start",
    Cause.COMPACTION: "Compaction",
    Cause.FAILED: "Failed",
    Cause.DRIFT: "Drift",
    Cause.PARAMETER: "Changed setting",
    Cause.MARKER: "Cache marker",
    Cause.EXPIRED: "Expired",
    Cause.CONCURRENT: "Parallel calls",
    Cause.ROUTE: "Changed route",
    Cause.TOO_SHORT: "Too short",
    Cause.PROVIDER: "Unexplained",
    Cause.UNREPORTED: "Not reported",
    Cause.UNKNOWN: "Unknown",
}
CLASSES = {
    "A": "Its changes already reach the model another way",
    "B": "Its changes must reach the model soon",
    "C": "It is content for one turn",
}
KINDS: dict[str, str] = {
    Kind.TOOL: "tool",
    Kind.SYSTEM: "system text",
    Kind.DEVELOPER: "system message",
    Kind.USER: "user message",
    Kind.MEDIA: "media",
    Kind.TOOL_RESULT: "tool result",
    Kind.ASSISTANT: "reply",
    Kind.THINKING: "reasoning",
    Kind.TOOL_CALL: "tool call",
}
EXCUSED = (
    "were sent before and not read, which is put down to rounding, the minimum size, "
    "compactions or cold starts"
)
RANGES = {
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "all": "All time",
    "custom": "Chosen range",
}
