"""The fixes. All that is known about one is its `Recipe`, in the module of its name."""

from importlib import import_module
from inspect import getmembers, isclass

from cachewhy_collector.diagnosis.fixes.common.recipe import Recipe
from cachewhy_collector.diagnosis.verdict import Fix


def _recipe(fix: Fix) -> Recipe:
    """An instance of the one recipe that the fix's module defines."""
    module = import_module(f"{__name__}.{fix}")
    classes = (c for _, c in getmembers(module, isclass) if c.__module__ == module.__name__)
    [own] = [each for each in classes if issubclass(each, Recipe)]
    return own(fix)


RECIPES = {fix: _recipe(fix) for fix in Fix}
