"""A shop's support bot in an older style: +, +=, % and str.format."""

from observer import send
from texts import ACCOUNT, RULES


class Prompt:
    def __init__(self, turn):
        self.turn = turn
        self.cart = [("kettle", turn + 1), ("mug", 2 * turn + 1)]

    def cart_lines(self):
        text = ""
        for product, count in self.cart:
            text += "* %s x%d\n" % (product, count)
        return text

    def build(self):
        text = RULES + "\n\n"
        text += "=== CART ===\n"
        text += self.cart_lines()
        text += "Total: " + str(20 * self.turn) + " EUR\n\n"
        text += ACCOUNT.format(points=self.turn * 7, tier="gold", seen=self.turn + 2)
        text += "\n=== REQUEST ===\n"
        text += "Trace id "
        text += "req-%04d" % self.turn
        text += "\nDiscount is %(rate)d%% today" % {"rate": self.turn + 5}
        return text


for turn in range(3):
    send(Prompt(turn).build())
