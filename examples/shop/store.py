"""The shop's instructions, and what its ten customers put in their carts."""

from itertools import product
from random import Random

_COLOURS = "black", "blue", "green", "orange", "red", "silver", "white", "yellow"
_STYLES = "city", "gravel", "racing", "touring"
_KINDS = "bell", "chain", "fork", "frame", "lamp", "mudguard", "pedal", "rack", "saddle", "tyre"
_PARTS = [" ".join(words) for words in product(_COLOURS, _STYLES, _KINDS)]
_CATALOGUE = "\n".join(f"- {part}, in stock" for part in _PARTS)

RULES = f"You help the customers of a bicycle shop.\n\n## Catalogue\n{_CATALOGUE}"
ORDERS = [Random(customer).sample(_PARTS, 8) for customer in range(10)]
