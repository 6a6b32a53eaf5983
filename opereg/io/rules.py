"""Regimes as text: `'treat' if age > 60 else 'wait'`.

A rule is parsed as a Python expression, and each node is looked up in a table of array functions.
Nothing is compiled or executed, so a rule can do no more than compute on columns.
"""

from __future__ import annotations

import ast
import glob
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from opereg.base.arrays import Array, Observations, count
from opereg.base.errors import InputError
from opereg.data.policies.base import Context
from opereg.data.policies.columns import NamedArray
from opereg.data.policies.history import History

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {"min": np.minimum, "max": np.maximum}
GRAMMAR = (
    "A rule has columns, step, action, numbers and quoted labels, with + - * / %, == != < <= > >=, "
    "in, and, or, not, min, max and A if CONDITION else B."
)
_SIGNS = re.compile(r"[<>`]|[=!]=|\b(if|action)\b|\s([-+*/%=]|and|or|in)\s|\b(min|max)\(|^not\s")
_FILE_NAME = re.compile(r"\.[A-Za-z]\w*(:[\w.]+)?$|^[\w.]+:[\w.]+$")
_LITERALS = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*\"""")


def is_rule(text: str) -> bool:
    """Whether it is meant as a rule, and not as a file, a pattern or `module:attribute`."""
    path = os.path.expanduser(text)
    looks_so = _SIGNS.search(text) and not _FILE_NAME.search(text)
    return bool(looks_so and not os.path.exists(path) and not glob.glob(path))


def rule_function(text: str) -> Callable[..., Array]:
    """A policy's function, which reads the step or the natural action only if the rule does."""
    quoted: dict[str, str] = {}

    def as_name(found: re.Match[str]) -> str:
        if not found[0].startswith("`"):
            return found[0]
        quoted[name := f"_quoted_{len(quoted)}"] = found[0][1:-1]
        return name

    try:
        tree = ast.parse(_LITERALS.sub(as_name, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError) as error:
        why = getattr(error, "msg", error)
        raise InputError(f"cannot read the rule {text!r}: {why}. {GRAMMAR}") from error
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    context = Context("step" in names, False, False, False, "action" in names)
    return context.bind(_Rule(text, tree, quoted))


@dataclass(frozen=True, eq=False)
class _Rule:
    text: str
    tree: ast.expr
    quoted: Mapping[str, str]

    def __call__(
        self, seen: Observations, step: Array | None, history: History | None, _: Any
    ) -> Array:
        def read(name: str) -> Any:
            if name == "action" and history:
                return history.natural
            return step if name == "step" else self._column(seen, self.quoted.get(name, name))

        try:
            with np.errstate(all="ignore"):  # both sides of an `if` are computed for every row
                return np.broadcast_to(self._value(self.tree, read), count(seen))
        except TypeError as error:
            raise InputError(
                f"the rule {self.text!r} mixes text and numbers. Compare a column of labels with a "
                "quoted label, and a column of numbers with a number."
            ) from error

    def _value(self, node: ast.expr, read: Callable[[str], Any]) -> Any:
        def of(*nodes: ast.expr) -> list[Any]:
            return [self._value(it, read) for it in nodes]

        def numbers(*nodes: ast.expr) -> list[Any]:
            return [np.multiply(it, 1.0) for it in of(*nodes)]

        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return value
            case ast.Name(id=name):
                return read(name)
            case ast.IfExp(test=test, body=body, orelse=other):
                return np.where(*numbers(test), *of(body, other))
            case ast.BoolOp(op=op, values=values):
                return reduce(OPERATORS[type(op)], numbers(*values))
            case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
                return OPERATORS[type(op)](*numbers(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                return OPERATORS[type(op)](*numbers(left, right))
            case ast.Call(ast.Name(id=name), [_, _, *_] as given, []) if name in FUNCTIONS:
                return reduce(FUNCTIONS[name], numbers(*given))
            case ast.Compare(
                left, [ast.In() | ast.NotIn() as op], [ast.Tuple(items) | ast.List(items)]
            ):
                value, *options = of(left, *items)
                found = reduce(np.logical_or, (np.equal(value, it) for it in options), np.False_)
                return found if isinstance(op, ast.In) else ~found
            case ast.Compare(left, ops, others) if all(type(op) in OPERATORS for op in ops):
                sides = of(left, *others)
                tests = zip(ops, sides, sides[1:], strict=False)
                return reduce(np.logical_and, (OPERATORS[type(op)](a, b) for op, a, b in tests))
        raise InputError(f"the rule {self.text!r} cannot have {ast.unparse(node)}. {GRAMMAR}")

    def _column(self, seen: Observations, name: str) -> Array:
        names = seen.names if isinstance(seen, NamedArray) else ()
        names = tuple(seen) if isinstance(seen, dict) else names
        key = next((it for it in (name, f"obs_{name}") if it in names), None)
        if key is None or (column := np.asarray(seen[key])).ndim != 1:
            raise InputError(
                f"the rule {self.text!r} reads {name}, which is no column of the observation. Its "
                f"columns are {', '.join(names) or 'unnamed'}. List it with --column obs=a,b,..., "
                "or if it is a label, put it in quotes."
            )
        return column.astype(str) if column.dtype == object else column
