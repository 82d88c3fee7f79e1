"""`cachewhy mcp`."""

from cachewhy.settings import DEFAULT_ENDPOINT
from cachewhy_cli.commands.options import AdminToken, Endpoint, RulesFile, fail, load_rules


def mcp(
    endpoint: Endpoint = DEFAULT_ENDPOINT, admin_token: AdminToken = "", rules: RulesFile = None
) -> None:
    """Give a coding agent read-only tools, over MCP on standard input and output."""
    from cachewhy_cli import mcp_server
    from cachewhy_cli.api import Api

    try:
        api = Api(endpoint, admin_token)
    except ValueError as error:
        fail(str(error))
    mcp_server.create(api, load_rules(rules)).run()
