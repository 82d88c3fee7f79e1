"""The fixes. All that is known about one is its `Recipe`, in the module of its name."""

from enum import StrEnum
from functools import cached_property
from importlib import import_module
from inspect import getmembers, isclass
from typing import TYPE_CHECKING

from cachewhy.model.outline import FixClass

if TYPE_CHECKING:
    from cachewhy_collector.diagnosis.advice.recipe import Recipe


class Fix(StrEnum):
    """A loss points to the first of these whose recipe fits it. The names are stored."""

    FREEZE = "freeze"
    APPEND = "append"
    ATTACH = "attach"
    COARSEN = "coarsen"
    PIN = "pin"
    SORT = "sort"
    REORDER = "reorder"
    HOLD_TOOLS = "hold_tools"
    BATCH_TRIM = "batch_trim"
    INHERIT = "inherit"
    PLACE_MARKER = "place_marker"
    EXTEND_TTL = "extend_ttl"
    WARM_FIRST = "warm_first"
    HOLD_PARAMETER = "hold_parameter"
    HOLD_ROUTE = "hold_route"
    # It fits any loss, and so stays last.
    NONE = "none"

    @cached_property
    def recipe(self) -> "Recipe":
        """An instance of the one recipe that the fix's module defines."""
        from cachewhy_collector.diagnosis.advice.recipe import Recipe

        module = import_module(f"{__name__}.{self}")
        classes = (c for _, c in getmembers(module, isclass) if c.__module__ == module.__name__)
        [own] = [each for each in classes if issubclass(each, Recipe)]
        return own(self)

    @classmethod
    def of_class(cls, fix_class: FixClass) -> "Fix":
        return next(fix for fix in cls if fix.recipe.fix_class == fix_class)
