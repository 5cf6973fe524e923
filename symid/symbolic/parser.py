"""Ansatz text to canonical sympy. Python's syntax tree is walked with a whitelist; nothing is executed."""

import ast
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import sympy

from symid.errors import InputError
from symid.symbolic import limits
from symid.symbolic.printing import to_text
from symid.symbolic.products import product
from symid.symbolic.reductions import at, mean
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import RankError, components, has_vector_calculus, in_components
from symid.symbolic.vocabulary import Vocabulary, power

QUOTED_LENGTH = 70  # characters of the faulty term that a message repeats; about one line

_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")
_NAME = r"[^\W\d²⁴][^\W²⁴]*"
# As results are printed: an operator before its operand, and the square of a length.
_NABLA = re.compile(rf"\((?P<carrier>{_NAME})·∇\)|∇[²⁴⁶·×]?")
_SQUARE = re.compile(rf"\|(?P<gradient>∇)?(?P<name>{_NAME})\|²")
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?j?"
_TOKEN = re.compile(
    rf"(?P<number>{_NUMBER})|(?P<nabla>{_NABLA.pattern})|(?P<dot>·)|{_SQUARE.pattern}|{_NAME}'*"
)
# Leibniz's du/dt, or d2u/dx2 with its order written as 2, ^2, **2 or ².
_ORDER = r"(?:\*\*)?[2-4²³⁴]"
_LEIBNIZ = re.compile(
    rf"(?<![\w/])[d∂](?P<order>(?:{_ORDER})?)(?P<field>{_NAME})"
    r" ?/ ?[d∂](?P<axis>[^\W\d²³⁴]+)(?P=order)(?![\w(])"
)
_NABLAS = {
    "∇": ["grad"],
    "∇·": ["div"],
    "∇×": ["curl"],
    **{f"∇{power}": ["laplacian"] * count for count, power in enumerate("²⁴⁶", 1)},
}
_STRAY_CHARACTER = re.compile(r"[^A-Za-z0-9 .,+\-*/()\[\]<>=!&|~@]")
_KEPT_WORDS = ("and", "or", "not", "True")
# A line that ends in one of these, or begins with one, belongs with its neighbour.
_CONTINUATION = re.compile(r"(?<=[-+*/^=,(])\n|\n(?=[-+*/^=,)][^=\n]*$)", re.MULTILINE)
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
}


class TermError(InputError):
    """An error that already names its term."""

    def __init__(self, term: str, cause: object) -> None:
        quoted = term if len(term) <= QUOTED_LENGTH else f"{term[:QUOTED_LENGTH]}..."
        super().__init__(f"Cannot read {quoted!r} in the ansatz: {cause}.")

    def __reduce__(self) -> tuple[type, tuple]:
        return InputError, self.args


@contextmanager
def naming_term(term: Callable[[], str]) -> Iterator[None]:
    """Add the innermost term to an error. sympy signals meaningless input with a range of built-in errors."""
    try:
        yield
    except TermError:
        raise
    except InputError as error:
        raise TermError(term(), error) from None
    except (TypeError, ValueError, ArithmeticError, NotImplementedError, RecursionError):
        raise TermError(term(), "it has no mathematical meaning") from None


def parse_equations(text: str, scope: Scope) -> list[sympy.Eq]:
    """Parse equations separated by ``;`` or new lines."""
    return scalar_equations(read_equations(text, Vocabulary(scope)), scope)


def scalar_equations(written: Sequence[sympy.Eq], scope: Scope) -> list[sympy.Eq]:
    """Carry out all vector calculus, and return an equation for each component."""
    with _naming_ranks(scope):
        return [component for equation in written for component in in_components(equation, scope)]


@contextmanager
def _naming_ranks(scope: Scope) -> Iterator[None]:
    try:
        yield
    except RankError as error:
        raise TermError(to_text(error.expression, scope), error) from None


def parse_expression(text: str, scope: Scope, curves: Mapping[str, Any] | None = None) -> sympy.Expr:
    """Parse a scalar expression. `curves` maps names to their functions, such as splines."""
    if not has_vector_calculus(written := parse_written(text, scope, curves), scope):
        return written
    with _naming_ranks(scope):
        if (entries := components(written, scope)).ndim:
            raise RankError(written, "it is no scalar")
    return entries.item()


def parse_condition(text: str, scope: Scope) -> sympy.Basic:
    """Parse comparisons that are joined by and, or and not, such as "t > 1 and x < 30"."""
    try:
        chosen = parse_expression(f"Piecewise((1, {text}), (0, True))", scope)
    except InputError:
        raise InputError(f'{text!r} is neither a file nor a condition such as "t > 1 and x < 30".') from None
    return chosen.args[0].cond if isinstance(chosen, sympy.Piecewise) else sympy.S(bool(chosen))


def parse_written(text: str, scope: Scope, curves: Mapping[str, Any] | None = None) -> sympy.Expr:
    """Parse one side of an equation, and leave its vector calculus as it is written."""
    return read_expression(text, Vocabulary(scope, curves))


def read_expression(text: str, vocabulary: Vocabulary) -> sympy.Expr:
    """Parse an expression as it is written, with a vocabulary that other text may share."""
    _check_text(text)
    return _Reader(text, vocabulary).read()


def read_equations(text: str, vocabulary: Vocabulary) -> list[sympy.Eq]:
    """Parse equations as they are written, with a vocabulary that other text may share."""
    _check_text(text)
    equations = [_read_equation(statement, vocabulary) for statement in _statements(text)]
    if not equations:
        raise InputError("The ansatz is empty. Give an equation such as 'u_t = D*u_xx + f(u)'.")
    return equations


def _statements(text: str) -> Iterator[str]:
    lines = "\n".join(filter(None, map(str.strip, text.splitlines())))
    return filter(None, map(str.strip, re.split(r"[;\n]", _CONTINUATION.sub(" ", lines))))


def as_typed(ansatz: object) -> str:
    """Join those equations of an ansatz that were given as text."""
    return "; ".join(
        e for e in (ansatz if isinstance(ansatz, list | tuple) else [ansatz]) if isinstance(e, str)
    )


def spellings_in(text: str, scope: Scope) -> dict[sympy.Eq, str]:
    """Map each equation of a text that this scope can read to its spelling, with single spaces."""
    spellings = {}
    for statement in _statements(text):
        with suppress(InputError):
            sides = (" ".join(side.split()) for side in split_outside_brackets(statement, _EQUALS))
            spellings[_read_equation(statement, Vocabulary(scope))] = " = ".join(sides)
    return spellings


def _check_text(text: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"An equation must be text, not {type(text).__name__}.")
    if len(text) > limits.MAX_LENGTH:
        raise InputError(f"The ansatz has {len(text)} characters, but the limit is {limits.MAX_LENGTH}.")


def split_outside_brackets(text: str, separator: str | re.Pattern[str]) -> list[str]:
    """Split at each match of a pattern that no pair of brackets encloses."""
    depths = np.cumsum([(letter in "([") - (letter in ")]") for letter in text])
    cuts = [cut for cut in re.finditer(separator, text) if depths[cut.start()] <= 0 or depths[-1] != 0]
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _read_equation(text: str, vocabulary: Vocabulary) -> sympy.Eq:
    sides = split_outside_brackets(text, _EQUALS)
    if len(sides) > 2:
        raise TermError(text, "it has more than one '='; put ';' between equations")
    if len(sides) < 2 or not all(side.strip() for side in sides):
        raise TermError(text, "an equation needs a single '=' between two sides, as in u_t = D*u_xx")
    return sympy.Eq(*[_Reader(side, vocabulary).read() for side in sides], evaluate=False)


def _mask(token: re.Match[str]) -> str:
    if token["nabla"] or token["dot"]:
        return "@" if token["dot"] else "~".ljust(len(token[0]))
    return token[0] if token["number"] or token[0] in _KEPT_WORDS else "n" * len(token[0])


def _without_leibniz(text: str, scope: Scope) -> str:
    """Spell du/dt as diff(u, t, 1), if u is a field and t an axis, and the data has no du of its own."""

    def spelled(quotient: re.Match[str]) -> str:
        order, field, axis = quotient.group("order", "field", "axis")
        is_derivative = field in scope.names and scope.axis_named(axis) and f"d{field}" not in scope.names
        return (
            f"diff({field}, {axis}, {unicodedata.digit(order[-1:] or '1')})" if is_derivative else quotient[0]
        )

    return _LEIBNIZ.sub(spelled, text)


def _elements(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple) else [node]


class _Reader:
    """Reads one expression.

    Python sees the text with each name masked by as many plain letters, and names are then looked up by
    position. That is how ``lambda`` and ``g'`` get past its grammar. A nabla is masked by ``~``.
    """

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        plain = " ".join(text.split()).replace("^", "**").replace("\N{MINUS SIGN}", "-")
        self._text = _without_leibniz(plain, vocabulary.scope)
        self._vocabulary = vocabulary
        self._depth = 0

    def read(self) -> sympy.Expr:
        expression = self._expression(self._syntax_tree())
        if expression.has(sympy.zoo, sympy.nan):
            raise TermError(self._text, "a piece of it is infinite or undefined")
        if expression.has(sympy.ITE):  # what sympy makes of it, and what the notation cannot spell
            raise TermError(self._text, "a condition cannot hold a Piecewise")
        return expression

    def _syntax_tree(self) -> ast.expr:
        masked = _TOKEN.sub(_mask, self._text)
        if stray := _STRAY_CHARACTER.search(masked):
            cause = f"the character {self._text[stray.start()]!r} is not part of the notation"
            raise TermError(self._around(stray.start()), cause)
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(masked, mode="eval").body
        except SyntaxError as error:
            balanced = masked.count("(") == masked.count(")")
            cause = "an operator such as * or a term is missing" if balanced else "its brackets do not match"
            if "too many" in error.msg or "limit" in error.msg:
                cause = "it is too long or too deeply nested"
            raise TermError(self._around(error.offset or 0), cause) from None
        except (RecursionError, MemoryError):
            raise TermError(self._text, "it is too long or too deeply nested") from None

    def _around(self, position: int) -> str:
        return self._text[max(0, position - QUOTED_LENGTH // 2) :]

    def _source(self, node: ast.expr | ast.keyword) -> str:
        return self._text[node.col_offset : node.end_col_offset]

    @contextmanager
    def _entering(self, node: ast.expr) -> Iterator[None]:
        self._depth += 1
        with naming_term(lambda: self._source(node)):
            if self._depth > limits.MAX_NESTING:
                raise InputError(f"it is nested more than {limits.MAX_NESTING} deep")
            yield
        self._depth -= 1

    def _expression(self, node: ast.expr) -> sympy.Expr:
        with self._entering(node):
            expression = self._build(node)
            limits.check_numbers(expression)
        return expression

    def _build(self, node: ast.expr) -> sympy.Expr:
        match node:
            case ast.Constant(value=int(value)) if not isinstance(value, bool):
                return sympy.Integer(value)
            case ast.Constant(value=float(value)):
                return sympy.Float(value)
            case ast.Constant(value=complex() as value):
                return sympy.Float(value.imag) * sympy.I
            case ast.Name():
                return self._name(self._source(node))
            case ast.UnaryOp(op=ast.Invert()) if nabla := _NABLA.match(self._source(node)):
                return self._nabla(nabla, self._expression(node.operand))
            case ast.BinOp(op=ast.MatMult()):
                return self._vocabulary.call("dot", list(map(self._expression, (node.left, node.right))))
            case ast.List():
                return self._vocabulary.call("vector", list(map(self._expression, node.elts)))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._sum(node)
            case ast.BinOp(op=ast.Mult() | ast.Div()) | ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                return self._product(node)
            case ast.BinOp(op=ast.Pow()):
                return power(self._expression(node.left), self._expression(node.right))
            case ast.Call(func=ast.Name()) if self._vocabulary.is_reduction(self._source(node.func)):
                return self._reduction(node)
            case ast.Call(keywords=[]):
                return self._call(node)
            case ast.Compare():
                raise InputError("a comparison belongs in Piecewise((value, condition), ...)")
        raise InputError("only numbers, names, + - * / ** and function calls are allowed")

    def _name(self, text: str) -> sympy.Expr:
        if not (square := _SQUARE.fullmatch(text)):
            return self._vocabulary.name(text)
        operand = self._vocabulary.name(square["name"])
        operand = self._vocabulary.call("grad", [operand]) if square["gradient"] else operand
        return self._vocabulary.call("dot", [operand, operand])

    def _nabla(self, nabla: re.Match[str], operand: sympy.Expr) -> sympy.Expr:
        for name in _NABLAS.get(nabla[0], ["grad"]):
            operand = self._vocabulary.call(name, [operand])
        carrier = nabla["carrier"]
        return self._vocabulary.call("dot", [self._vocabulary.name(carrier), operand]) if carrier else operand

    def _sum(self, node: ast.expr) -> sympy.Expr:
        summands = []
        # A long sum is a deep tree, so it is walked in a loop.
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            summands.append((node.right, isinstance(node.op, ast.Sub)))
            node = node.left
        summands.append((node, False))
        return sympy.Add(
            *[-self._expression(n) if minus else self._expression(n) for n, minus in summands[::-1]]
        )

    def _product(self, node: ast.expr) -> sympy.Expr:
        """Multiply all factors at once: taken in pairs, sympy would expand the 2*(a + b) in 2*(a + b)*c."""
        factors, pending = [], [(node, False)]
        while pending:
            node, divide = pending.pop()
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
                pending += [(node.right, divide != isinstance(node.op, ast.Div)), (node.left, divide)]
            elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
                factors.append(sympy.Integer(-1 if isinstance(node.op, ast.USub) else 1))
                pending.append((node.operand, divide))
            else:
                factor = self._expression(node)
                factors.append(power(factor, sympy.S.NegativeOne) if divide else factor)
        return product(*factors)

    def _call(self, node: ast.Call) -> sympy.Expr:
        name, orders = self._callee(node.func)
        if name == "Piecewise" and not orders:
            return self._piecewise(node.args)
        arguments = node.args
        if name in ("diff", "Derivative"):  # sympy's spelling of an order: (x, 2)
            arguments = [element for argument in arguments for element in _elements(argument)]
        return self._vocabulary.call(name, [self._expression(argument) for argument in arguments], orders)

    def _reduction(self, node: ast.Call) -> sympy.Expr:
        """Read ``mean(c, r < 2)`` or ``at(c_x, x=0)``."""
        scope, name = self._vocabulary.scope, self._source(node.func)
        if name == "mean" and not node.keywords and 1 <= len(node.args) <= 2 and scope.space:
            region = list(map(self._condition, node.args[1:]))
            if all(condition.has(*scope.coordinates[:-1]) for condition in region):
                return mean(self._expression(node.args[0]), *region)
        place = {self._source(pair).partition("=")[0].strip(): pair.value for pair in node.keywords}
        if name == "at" and len(node.args) == 1 and place and place.keys() <= set(scope.space):
            pairs = [(sympy.Symbol(axis), self._expression(place[axis])) for axis in sorted(place)]
            return at(self._expression(node.args[0]), *(part for pair in pairs for part in pair))
        raise InputError(
            f"write mean(c), mean(c, x < 2) or at(c, x=0), along the space axes "
            f"({', '.join(scope.space) or 'there are none; name one in domain='})"
        )

    def _callee(self, node: ast.expr) -> tuple[str, list[int]]:
        """Return the name and the orders in ``g``, ``g''`` or ``h[1, 0]``."""
        if isinstance(node, ast.Name):
            name = self._source(node).rstrip("'")
            primes = len(self._source(node)) - len(name)
            return name, [primes] if primes else []
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
            orders = list(map(self._source, _elements(node.slice)))
            if all(map(str.isdigit, orders)):
                return self._source(node.value), list(map(int, orders))
        raise InputError("only a name can be called; write * for a product, and diff(u, x) for a derivative")

    def _piecewise(self, nodes: list[ast.expr]) -> sympy.Expr:
        pairs = [node.elts for node in nodes if isinstance(node, ast.Tuple) and len(node.elts) == 2]
        if not 1 <= len(pairs) == len(nodes) <= limits.MAX_ARGUMENTS:
            raise InputError(
                f"Piecewise takes up to {limits.MAX_ARGUMENTS} pairs, as in Piecewise((0, u < 1), (u, True))"
            )
        return sympy.Piecewise(*[(self._expression(value), self._condition(test)) for value, test in pairs])

    def _condition(self, node: ast.expr) -> Any:
        with self._entering(node):
            match node:
                case ast.Constant(value=True):
                    return sympy.true
                case ast.Compare() if all(type(operator) in _COMPARISONS for operator in node.ops):
                    sides = [self._expression(side) for side in (node.left, *node.comparators)]
                    links = zip(node.ops, sides, sides[1:], strict=False)
                    return sympy.And(*[_COMPARISONS[type(op)](left, right) for op, left, right in links])
                case ast.BoolOp():
                    join = sympy.And if isinstance(node.op, ast.And) else sympy.Or
                    return join(*map(self._condition, node.values))
                case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
                    join = sympy.And if isinstance(node.op, ast.BitAnd) else sympy.Or
                    return join(self._condition(node.left), self._condition(node.right))
                case ast.UnaryOp(op=ast.Not() | ast.Invert()):
                    return sympy.Not(self._condition(node.operand))
            raise InputError("a condition is a comparison such as u < 1, or True")
