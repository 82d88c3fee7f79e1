"""Holds a test's requests to the providers' rules."""

from collections.abc import Iterator, Sequence

from cachewhy.layout import validity
from cachewhy.layout.dialects import dialect_of
from cachewhy_collector.pytest_plugin.faults import Fault
from cachewhy_collector.pytest_plugin.requests import SentRequest


def faults(requests: Sequence[SentRequest]) -> Iterator[Fault]:
    thinking = validity.Thinking()
    for request in requests:
        for rule, problem in dict(_problems(request, thinking)).items():
            title = f"Request {request.number} {problem}."
            yield Fault(key=rule, request=request.number, title=title, sender=request.sender)


def _problems(request: SentRequest, thinking: validity.Thinking) -> list[validity.Problem]:
    exchange = request.exchange
    if request.entry.hashes:
        body = request.body
        dialect = dialect_of(exchange.url, body, exchange.request_body)
        # Responses may leave its input to the server, and Gemini takes one object for a list.
        if not (dialect and isinstance(body.get(dialect.history_key), list)):
            return []
        bound = thinking.problems(dialect, body, exchange.response_body)
        return [*validity.problems(dialect, body), *bound]
    return [("unreadable", f"has no prompt that can be read as {request.entry.call.format}")]
