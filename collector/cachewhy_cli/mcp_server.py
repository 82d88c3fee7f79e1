"""Read-only tools for coding agents. Each passes on what a page or a report says."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from cachewhy.formats.wire import Json
from cachewhy_cli.api import Api, Unanswered
from cachewhy_cli.commands.options import Range
from cachewhy_cli.reports import markdown
from cachewhy_cli.reports.comparison import compare
from cachewhy_cli.reports.contents import contents
from cachewhy_collector.diagnosis.rules import Rules
from cachewhy_collector.recordings import analysis, files
from cachewhy_dashboard.brief import NOTICE, data

_INSTRUCTIONS = (
    "cachewhy explains why an application's LLM calls miss the prompt cache. List the findings, "
    f"then get the brief of the dearest: it has the line of code and the fix. {NOTICE}"
)
# These are for drawing pages.
_LEFT_OUT = ("frame", "trend", "comparison")


def create(api: Api, rules: Rules) -> MCPServer:
    def list_findings(service: str | None = None, range: Range = Range.WEEK, page: int = 1) -> str:
        """List the collector's findings, the dearest first, with their ids and places in code."""
        return _shown(api.findings(range, service, page))

    def get_brief(finding_id: str, range: Range = Range.WEEK) -> str:
        """Get a finding's place in code, evidence, fix, risk, and the commands that prove it."""
        return api.brief(finding_id, range)

    def explain_call(call_id: str) -> str:
        """Explain one call: its token counts, its cause, and what changed since the one before."""
        return _shown(api.call(call_id))

    def get_plan(service: str | None = None) -> str:
        """Get each service's fixes in the best order, with the saving that each would bring."""
        return _shown(api.plan(service))

    def analyze_recording(paths: list[Path], before: list[Path] | None = None) -> str:
        """Report on recordings, session logs or exports, as files or folders. Needs no collector.

        `before` is an earlier recording to compare with.
        """
        if files.STANDARD_INPUT in (*paths, *(before or ())):
            raise ToolError("Give a file: standard input carries this conversation.")
        report, earlier = (
            analysis.analyze([path.expanduser() for path in own], rules=rules) if own else None
            for own in (paths, before)
        )
        if report is None:
            raise ToolError("Give at least one file or folder.")
        text = markdown.text(contents(report, compare(earlier, report) if earlier else None))
        return f"{NOTICE}\n\n{data(text.splitlines(), 'markdown')}"

    server = MCPServer("cachewhy", instructions=_INSTRUCTIONS, log_level="WARNING")
    tools: list[Callable[..., str]]
    tools = [list_findings, get_brief, explain_call, get_plan, analyze_recording]
    for tool in tools:
        hints = ToolAnnotations(read_only_hint=True, open_world_hint=False)
        server.add_tool(_explained()(tool), annotations=hints, structured_output=False)
    return server


@contextmanager
def _explained() -> Iterator[None]:
    """The server keeps the message of any other error from the client."""
    try:
        yield
    except (Unanswered, files.UnusableInput) as error:
        raise ToolError(str(error)) from error


def _shown(answer: Json) -> str:
    trimmed = json.loads(
        json.dumps(answer), object_hook=lambda own: {n: own[n] for n in own if n not in _LEFT_OUT}
    )
    return f"{NOTICE}\n\n{data([json.dumps(trimmed)], 'json')}"
