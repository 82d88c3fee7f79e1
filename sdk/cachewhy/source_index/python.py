"""Reads a module: its strings, and which names flow into which lines."""

import ast
import re
from collections.abc import Iterator

from cachewhy.host.pace import breathe
from cachewhy.source_index import literals
from cachewhy.source_index.document import CodeScope, Definition, Document, Text
from cachewhy.source_index.pattern import HOLE, LineRange

# Calls whose strings are for people or are looked for in other text, so are in no prompt.
_NOT_PROMPTS = re.compile(
    r"print|debug|info|warn|warning|error|exception|critical|execute|strftime"
    r"|startswith|endswith|removeprefix|removesuffix|r?split|r?partition|[lr]?strip"
)
_FILLS_TEMPLATE = re.compile(r"format|render|substitute")
_GROWS = {"append", "extend", "insert", "write"}
_UNKNOWN_ESCAPE = re.compile(r"""(\\[\n\\'"N])|\\""")


def read_module(document: Document, source: str) -> None:
    # An unknown escape would make the parser warn on the host's stderr.
    tree = ast.parse(_UNKNOWN_ESCAPE.sub(lambda escape: escape[1] or "_", source))
    reader = _Reader(document, source)
    reader.visit(tree)
    document.add(reader.texts)


class _Reader(ast.NodeVisitor):
    def __init__(self, document: Document, source: str) -> None:
        self.document = document
        self.texts: list[Text] = []
        self.rows = source.encode().split(b"\n")
        self.scope = CodeScope((1, 1))
        self.in_field = False
        self.holders: dict[ast.AST | None, LineRange] = {}

    def visit(self, node: ast.AST) -> None:
        breathe()
        if isinstance(node, ast.stmt) and not self.scope.function:
            self.scope = CodeScope(_span(node))
        match node:
            case ast.Raise() | ast.Assert() | ast.Compare() | ast.Expr(ast.Constant()):
                pass
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.function(node)
            case ast.Call() if _NOT_PROMPTS.fullmatch(_name(node.func)):
                self.visit(node.func)
            case ast.Subscript():
                self.visit(node.value)
            case ast.expr() if any(map(_is_string, operands := list(_operands(node)))):
                self.string(operands, self.holders.get(node))
            case _:
                self.note(node)
                self.generic_visit(node)

    def function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.document.definitions[node.name].append(Definition(_span(node)))
        outer, self.scope = self.scope, CodeScope(_span(node), node.name)
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                self.define(argument.arg, argument)
        self.generic_visit(node)
        self.scope = outer

    def string(self, operands: list[ast.expr], holder: LineRange | None) -> None:
        chunks: list[literals.Chunk] = []
        for operand in operands:
            if _is_string(operand):
                chunks += literals.chunks(self.source_of(operand), operand.lineno)
            else:
                chunks.append((HOLE, operand.lineno))
                self.visit(operand)
            for field in operand.values if isinstance(operand, ast.JoinedStr) else ():
                if isinstance(field, ast.FormattedValue):
                    self.field(field.value)
        self.texts += (Text(*line, self.scope, holder) for line in literals.lines(chunks))

    def field(self, node: ast.expr) -> None:
        outer, self.in_field = self.in_field, True
        self.visit(node)
        self.in_field = outer

    def note(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                self.document.uses[node.lineno].add(name)
            case ast.Assign([target, *_]) | ast.AugAssign(target) | ast.AnnAssign(target):
                self.define(_name(target), node, local=isinstance(target, ast.Name))
            case ast.Call(function, arguments, keywords):
                self.holders.update(dict.fromkeys(arguments, _span(node)))
                self.holders.update((keyword.value, _span(node)) for keyword in keywords)
                if isinstance(function, ast.Attribute) and function.attr in _GROWS:
                    target = function.value
                    self.define(_name(target), node, local=isinstance(target, ast.Name))
                elif _FILLS_TEMPLATE.search(_name(function)):
                    for keyword in keywords:
                        self.define(keyword.arg or "", keyword, local=False)
            case ast.Tuple([first, _]):
                self.holders[first] = _span(node)
            case ast.Dict(keys, values):
                self.holders.update(zip(keys, map(_span, values), strict=True))

    def define(
        self, name: str, node: ast.stmt | ast.expr | ast.arg | ast.keyword, *, local: bool = True
    ) -> None:
        within = self.scope.span if local and self.scope.function else None
        self.document.definitions[name].append(Definition(_span(node), within))

    def source_of(self, node: ast.expr) -> str:
        if self.in_field:  # Before Python 3.12, columns inside an f-string are not true.
            return ast.unparse(node)
        first, last = _span(node)
        rows = self.rows[first - 1 : last]
        rows[-1] = rows[-1][: node.end_col_offset]
        return b"\n".join(rows)[node.col_offset :].decode()


def _operands(node: ast.expr) -> Iterator[ast.expr]:
    """The pieces that `+`, or a join within one line, lays end to end."""
    match node:
        case ast.BinOp(left, ast.Add(), right):
            yield from _operands(left)
            yield from _operands(right)
        case ast.Call(
            ast.Attribute(ast.Constant(str(text)) as separator, "join"),
            [ast.List(items) | ast.Tuple(items)],
        ) if "\n" not in text:
            for index, item in enumerate(items):
                yield from [separator] * bool(index)
                yield from _operands(item)
        case _:
            yield node


def _is_string(node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or (
        isinstance(node, ast.Constant) and isinstance(node.value, str)
    )


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return ""


def _span(node: ast.stmt | ast.expr | ast.arg | ast.keyword) -> LineRange:
    return node.lineno, node.end_lineno or node.lineno
