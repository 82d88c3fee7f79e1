from importlib.resources import files

from observer import send

import cachewhy


def queue(turn):
    return "\n".join(f"#{number} [{turn}h]" for number in (17, 18))


def main():
    template = files("helpdesk").joinpath("data/agent.txt").read_text()
    for turn in range(3):
        with cachewhy.conversation("ticket-17"):
            send(template.format(agents=turn, queue=queue(turn)) + f"\nShift: {turn}")
