"""`cachewhy test-alert`."""

import typer

from cachewhy_cli.commands.options import fail


def test_alert() -> None:
    """Send a test message to each channel in CACHEWHY_ALERT_CHANNELS."""
    from cachewhy_collector.alerts.delivery.channels import send_test
    from cachewhy_collector.alerts.settings import AlertSettings, BadSetting

    try:
        channels = AlertSettings.from_environment().channels()
    except BadSetting as error:
        fail(str(error))
    if not channels:
        fail("There is no channel to test: set CACHEWHY_ALERT_CHANNELS to an Apprise URL.")
    errors = send_test(channels)
    for position, (name, reason) in enumerate(errors.items(), 1):
        typer.echo(f"{position}. {name}: {f'not sent. {reason}' if reason else 'sent.'}")
    raise typer.Exit(1 if any(errors.values()) else 0)
