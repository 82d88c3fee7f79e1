"""A German and Japanese sales assistant: Jinja in a string, and a plain text file."""

from pathlib import Path

from jinja2 import Template
from observer import send

VORLAGE = Template(
    """Du bist ein Vertriebsassistent.

Offene Angebote
---------------
{% for angebot in angebote -%}
{{ loop.index }}) {{ angebot.kunde }}, {{ angebot.wert }} €
{% endfor %}
KENNZAHLEN
Umsatz im Monat: {{ "%.2f" | format(umsatz) }} €
{% if umsatz > 1 -%}
Das Ziel ist zu {{ umsatz }} % erreicht.
{%- endif %}
"""
)
GRUSS = (Path(__file__).parent / "texte" / "aisatsu.txt").read_text("utf-8")

for turn in range(3):
    angebote = [{"kunde": "Maier", "wert": 100 * turn}]
    send(VORLAGE.render(angebote=angebote, umsatz=turn * 5) + "\n\n" + GRUSS.format(n=turn))
