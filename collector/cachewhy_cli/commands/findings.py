"""`cachewhy findings`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from cachewhy.formats.wire import Json
from cachewhy.settings import DEFAULT_ENDPOINT
from cachewhy_cli.commands.options import AdminToken, Endpoint, Range, fail
from cachewhy_cli.reports.document import Block, Fields, Heading, Paragraph
from cachewhy_collector.diagnosis.diff.diffs import printable


def findings(
    id: Annotated[
        str | None, typer.Argument(help="Print this finding's brief for a coding agent.")
    ] = None,
    service: Annotated[str | None, typer.Option(help="Only this service's.")] = None,
    range: Annotated[Range, typer.Option(help="How far back to look.")] = Range.WEEK,
    page: Annotated[int, typer.Option(min=1, help="Of a long list.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
    endpoint: Endpoint = DEFAULT_ENDPOINT,
    admin_token: AdminToken = "",
) -> None:
    """List a collector's findings, the dearest first, or print the brief of one."""
    from cachewhy_cli.api import Api, Unanswered
    from cachewhy_cli.reports import terminal

    try:
        api = Api(endpoint, admin_token)
        if id:
            typer.echo(api.brief(id, range).encode(), nl=False)
        elif as_json:
            typer.echo(json.dumps(api.findings(range, service, page)))
        else:
            terminal.write(_listed(api.findings(range, service, page)), sys.stdout)
    except (ValueError, Unanswered) as error:
        fail(printable(str(error)))


def _listed(answer: Json) -> Iterator[Block]:
    from cachewhy_cli.reports import amounts
    from cachewhy_cli.reports.findings import lines_of_code
    from cachewhy_cli.reports.totals import Loss
    from cachewhy_dashboard.figures import counted

    for found in answer["findings"]:
        loss = Loss(*map(found.get, ("lost_tokens", "estimated", "cost", "unpriced_tokens")))
        lost = f", {amounts.lost(loss)} tokens lost, {amounts.cost(loss)}" if loss.tokens else ""
        yield Heading(f"{found['source']} ({found['cause']}, {found['service']})", level=3)
        yield Fields(
            [
                ("Seen", f"{found['state']}, in {counted(found['calls'], 'call')}{lost}"),
                ("Agent", found["agent_name"]),
                ("Code", lines_of_code(found["locations"], found["is_at_call_site"])),
                ("Fix", found["advice"] + f" ({found['fix']})" * found["offered"]),
                ("String", found.get("apply") or ""),
                ("Fixed by", ", ".join(found.get("fixed_by", ()))),
                ("Id", found["id"]),
            ]
        )
    if not answer["frame"]["has_traffic"]:
        yield Paragraph("No call matches this range and service: try --range all.", warning=True)
    elif not answer["findings"]:
        yield Paragraph("No finding in this range.")
    else:
        more = f"Page {answer['page']} of {answer['pages']}. " * (answer["pages"] > 1)
        yield Paragraph(f"{more}`cachewhy findings ID` prints the evidence and the fix.")
