"""Row rules and filters, such as `shipped >= ordered`.

Python parses the text and nothing runs it: each kind of node that is allowed is worked out here, a
column at a time. As in SQL, whatever is computed from a null is unknown.
"""

import ast
from collections.abc import Callable
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.streams.validation import operands
from forebay.streams.validation.operands import Operand

MAX_LENGTH = 2000

_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_NULLS = ("None", "null")

# Gives a field's column. Raises KeyError if there is no such field.
Columns = Callable[[str], Operand]


class Expression:
    """Raises ValueError for whatever is wrong with it: some at once, the rest when it is run."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        # The fields that it has used, in order.
        self.fields: dict[str, None] = {}
        if len(text) > MAX_LENGTH:
            raise ValueError(f"an expression is at most {MAX_LENGTH} characters long")
        try:
            self._tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(
                "it cannot be parsed; write ==, !=, and, or and not as in Python"
            ) from None

    def run(self, columns: Columns) -> Operand:
        self._columns = columns
        try:
            return self._condition(self._tree)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def _condition(self, node: ast.expr) -> Operand:
        if (result := self._value(node)).kind != "boolean":
            raise ValueError(f"{ast.unparse(node)} is a {result.kind}, not a condition")
        return result

    def _value(self, node: ast.expr) -> Operand:
        match node:
            case ast.Name("true" | "false" as word):
                return operands.constant(word, "boolean")
            case ast.Name(name) | ast.Call(ast.Name("field"), [ast.Constant(str(name))], []):
                return self._field(name)
            case ast.Constant(bool(flag)):
                return operands.constant(flag, "boolean")
            case ast.Constant(str(text)):
                return operands.constant(text, "string")
            case ast.Constant(int() | float()):  # from its text: 0.1 is not a float here
                return operands.constant(ast.get_source_segment(self.text, node) or "", "number")
            case ast.UnaryOp(ast.Not(), operand):
                return _negated(self._condition(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return operands.calculate(
                    "-", operands.constant(Decimal(0), "number"), self._value(operand)
                )
            case ast.BoolOp(ast.And(), values):
                return reduce(_both, map(self._condition, values))
            case ast.BoolOp(ast.Or(), values):
                return _negated(reduce(_both, (_negated(self._condition(v)) for v in values)))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return operands.calculate(
                    _ARITHMETIC[type(operator)], self._value(left), self._value(right)
                )
            case ast.Compare(left, operators, rights):
                return reduce(_both, map(self._comparison, [left, *rights], operators, rights))
            case ast.Call(ast.Name(function), [argument, *more], []):
                return self._call(node, function, self._value(argument), more)
        raise _unsupported(node)

    def _field(self, name: str) -> Operand:
        try:
            column = self._columns(name)
        except KeyError:
            advice = "write `is null`" if name in _NULLS else "text goes in quotes"
            raise ValueError(f"there is no field {name!r}; {advice}") from None
        self.fields[name] = None
        return column

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Operand:
        subject = self._value(left)
        match operator, right:
            case ast.Is() | ast.IsNot(), _ if ast.unparse(right) in _NULLS:
                return Operand("boolean", subject.known ^ isinstance(operator, ast.Is))
            case ast.In() | ast.NotIn(), ast.List(choices) | ast.Tuple(choices):
                found = operands.is_among(
                    subject, [_like(self._value(c), subject) for c in choices]
                )
                return found if isinstance(operator, ast.In) else _negated(found)
            case _ if type(operator) in _COMPARISONS:
                other = self._value(right)
                symbol = _COMPARISONS[type(operator)]
                return operands.compare(symbol, _like(subject, other), _like(other, subject))
        raise _unsupported(ast.Compare(left, [operator], [right]))

    def _call(
        self, node: ast.expr, function: str, subject: Operand, more: list[ast.expr]
    ) -> Operand:
        match function, subject.kind, more:
            case "len", _, []:
                return operands.length(subject)
            case "abs", "number", []:
                return subject._replace(data=np.abs(operands.calculate("+", subject, _ZERO).data))
            case "lower" | "upper", "string", []:
                return subject._replace(data=pc.call_function(f"utf8_{function}", [subject.data]))
            case "matches", _, [ast.Constant(str(pattern))]:
                return operands.matches(subject, pattern)
        raise _unsupported(node)


_ZERO = operands.constant(0, "number")


def _like(operand: Operand, other: Operand) -> Operand:
    """Dates and times are written as text."""
    if isinstance(operand.data, pa.Scalar) and other.kind in ("date", "time", "datetime"):
        return operands.constant(operand.data.as_py(), other.kind, other.field)
    return operand


def _negated(condition: Operand) -> Operand:
    return Operand("boolean", ~condition.data, condition.known)


def _both(a: Operand, b: Operand) -> Operand:
    surely_false = (a.known & ~a.data) | (b.known & ~b.data)
    return Operand("boolean", ~surely_false, surely_false | (a.known & b.known))


def _unsupported(node: ast.expr) -> ValueError:
    return ValueError(f"{ast.unparse(node)} is not supported")
