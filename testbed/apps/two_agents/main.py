"""An on-call assistant that shares its wording with a second agent, which does not run."""

import asyncio

import agents
from observer import send


async def main():
    for turn in range(3):
        alerts = [("disk", 90 + turn)]
        send(await agents.responder(f"03:1{turn}", alerts, ["kim", "lee", "max"][turn]))


asyncio.run(main())
