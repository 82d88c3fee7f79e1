"""Amounts in words, so that an unknown or an estimate never reads as zero or as a fact."""

from cachewhy_cli.reports.totals import Loss, ReportTotals
from cachewhy_dashboard.figures import counted, money, percent


def spent(amount: float | None, partial: bool = False) -> str:
    return "unknown" if amount is None else f"{'at least ' * partial}{money(amount)}"


def change(share: float) -> str:
    """Two digits, or a tenth of a percent."""
    return percent(round(abs(share), 2 if abs(share) >= 0.1 else 3) or abs(share))


def hit_rate(rate: float | None) -> str:
    return "unknown" if rate is None else percent(rate)


def tokens(count: int, estimated: bool) -> str:
    return f"about {count:,}" if estimated and count else f"{count:,}"


def lost(loss: Loss | None) -> str:
    return "unknown" if loss is None else tokens(loss.tokens, loss.estimated)


def cost(loss: Loss | None) -> str:
    if loss is None:
        return "unknown"
    if loss.cost is None:
        return "unpriced" if loss.tokens else "nothing"
    amount = money(loss.cost)
    about = "about " if loss.estimated and amount.startswith("$") else ""
    rest = f" and {counted(loss.unpriced_tokens, 'unpriced token')}" if loss.unpriced_tokens else ""
    return f"{about}{amount}{rest}"


def left_out(totals: ReportTotals) -> str:
    """What the figures cannot speak for, if anything."""
    gaps = [
        (totals.unreported_calls, "call", "without usable cache counts"),
        (totals.promptless_calls, "call", "whose span lacks the whole prompt"),
        (totals.unknown_calls - totals.promptless_calls, "call", "whose loss is unknown"),
        (totals.skipped_records, "record", "that could not be read"),
    ]
    return " and ".join(f"{counted(count, noun)} {why}" for count, noun, why in gaps if count)
