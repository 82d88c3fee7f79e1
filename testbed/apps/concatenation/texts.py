RULES = "You answer questions about orders. " + "Never promise a delivery date."

ACCOUNT = """\
=== ACCOUNT ===
Tier: {tier}
Loyalty points: {points:,}
The customer last wrote {seen} days ago, \
so greet them briefly.
{{"visits": {seen}}}
"""
