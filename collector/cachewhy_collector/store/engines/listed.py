"""Looks many values up with one parameter, so that the statement is the same each time."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.json import encode
from sqlalchemy import ColumnElement, Dialect, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import UserDefinedType

# The condition, and the brackets around its list.
_SPELLINGS = {
    "sqlite": ("{} IN (SELECT value FROM json_each({}))", "[%s]"),
    "postgresql": ("{} = ANY({})", "{%s}"),
}


def among(column: ColumnElement[Any], name: str) -> ColumnElement[bool]:
    """The column is one of the integers or call ids in the parameter `name`."""
    return _Among(column, bindparam(name, type_=_List()))


class _Among(FunctionElement[bool]):
    inherit_cache = True


class _List(UserDefinedType[Iterable[int | str]]):
    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str]:
        _, brackets = _SPELLINGS[dialect.name]
        return lambda values: brackets % encode(list(values))[1:-1].decode()


@compiles(_Among)
def _spell(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    condition, _ = _SPELLINGS[compiler.dialect.name]
    return condition.format(*(compiler.process(each, **options) for each in element.clauses))
