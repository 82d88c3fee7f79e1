"""The options, gates and output that `analyze` and `run` share."""

import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from cachewhy.model.outline import Capture
from cachewhy_cli.commands.options import RulesFile, fail, load_rules
from cachewhy_collector.diagnosis.diff.diffs import printable
from cachewhy_collector.diagnosis.verdict import Cause

if TYPE_CHECKING:
    from cachewhy_collector.recordings.analysis import Report


def _rate(value: str) -> float:
    with suppress(ArithmeticError):
        # In decimal, so that 57% is the same number as 0.57.
        rate = Decimal(value.removesuffix("%")) / (100 if value.endswith("%") else 1)
        if 0 <= rate <= 1:
            return float(rate)
    raise typer.BadParameter("give a share such as 0.8, or a percentage such as 80%.")


@dataclass(kw_only=True)
class Reporting:
    before: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Compare with this earlier recording. Repeatable."),
    ] = None
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
    as_markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request or an agent.")
    ] = False
    min_hit_rate: Annotated[
        float | None,
        typer.Option(parser=_rate, metavar="RATE", help="Exit 1 below this, such as 0.8 or 80%."),
    ] = None
    fail_on: Annotated[
        list[Cause] | None,
        typer.Option(metavar="CAUSE", help="Exit 1 if a call has it, such as drift. Repeatable."),
    ] = None
    max_spend_rise: Annotated[
        float | None,
        typer.Option(
            parser=_rate,
            metavar="RATE",
            help="Exit 1 if a call's input costs this much more than in --before, such as 0 or 5%.",
        ),
    ] = None
    rules: RulesFile = None

    def __post_init__(self) -> None:
        if self.as_json and self.as_markdown:
            fail("Give --json or --markdown, not both.")
        if self.max_spend_rise is not None and not self.before:
            fail("--max-spend-rise needs an earlier recording: give it with --before.")
        self.cache_rules = load_rules(self.rules)

    @property
    def has_gates(self) -> bool:
        return (self.min_hit_rate, self.max_spend_rise) != (None, None) or bool(self.fail_on)

    def analyzed(self, files: Sequence[Path], capture: Capture) -> "Report":
        from cachewhy_cli.reports.progress import Progress
        from cachewhy_collector.recordings import analysis
        from cachewhy_collector.recordings.files import UnusableInput

        try:
            with Progress() as progress:
                return analysis.analyze(files, capture, self.cache_rules, progress)
        except UnusableInput as error:
            fail(printable(str(error)))

    def earlier(self, capture: Capture) -> "Report | None":
        return self.analyzed(self.before, capture) if self.before else None

    def write(self, report: "Report", earlier: "Report | None", to: IO[Any] | None = None) -> bool:
        """Tells whether every gate passed."""
        from cachewhy_cli.reports import json_text, markdown, terminal
        from cachewhy_cli.reports.comparison import compare
        from cachewhy_cli.reports.contents import contents
        from cachewhy_cli.reports.gates import judge
        from cachewhy_dashboard.figures import counted

        compared = compare(earlier, report) if earlier else None
        gates = judge(report, self.min_hit_rate, self.fail_on or [], compared, self.max_spend_rise)
        if self.as_json:
            for piece in json_text.pieces(report, compared):
                typer.echo(piece, to, nl=False)
            if skipped := len(report.skipped):
                typer.echo(f"Skipped {counted(skipped, 'record')}: see `skipped`.", err=True)
        elif self.as_markdown:
            typer.echo(markdown.text(contents(report, compared, gates)).encode(), to, nl=False)
        else:
            terminal.write(contents(report, compared), to or sys.stdout)
        # On standard error, so that a CI log has them wherever the report goes.
        for gate in gates:
            typer.secho(str(gate), err=True, fg="green" if gate.passed else "red")
        return all(gate.passed for gate in gates)


def with_reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of `Reporting` in place of the command's first parameter."""
    shared = inspect.signature(Reporting).parameters
    _, *own = inspect.signature(command).parameters.values()

    def called(**given: Any) -> None:
        reporting = Reporting(**{name: given.pop(name) for name in shared})
        command(reporting, **given)

    called.__name__, called.__doc__ = command.__name__, command.__doc__
    called.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return called
