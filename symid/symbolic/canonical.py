"""An ansatz, however the user wrote it, to canonical sympy."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic import limits
from symid.symbolic.chain_rule import restore_fluxes
from symid.symbolic.curves import SplineFunction, convolve, split_curve
from symid.symbolic.parser import TermError, naming_term, read_equations, scalar_equations
from symid.symbolic.products import with_numbers
from symid.symbolic.scope import Scope
from symid.symbolic.vector_calculus import Operator
from symid.symbolic.vocabulary import CONSTANTS, KNOWN_FUNCTIONS, Vocabulary, power

_STRUCTURE = (
    sympy.Add,
    sympy.Mul,
    sympy.Piecewise,
    sympy.functions.elementary.piecewise.ExprCondPair,
    sympy.Rel,
    sympy.And,
    sympy.Or,
    sympy.Not,
)


def canonical(ansatz: Any, scope: Scope) -> list[sympy.Eq]:
    """Return the canonical equations of an ansatz given as text, as a `sympy.Eq`, or as a list of either.

    Only names count: assumptions are dropped, a field's arguments may come in any order or be left out,
    ``time`` is ``t``, and a plain symbol named ``u`` or ``u_xx`` is that field or derivative. A flux of an
    unknown curve that ``diff`` has expanded by the chain rule becomes a flux again.
    """
    return canonical_of(as_written(ansatz, Vocabulary(scope)), scope)


def canonical_of(written: Sequence[sympy.Eq], scope: Scope) -> list[sympy.Eq]:
    """Carry out the vector calculus of equations, and restore the fluxes of unknown curves."""
    vocabulary = Vocabulary(scope)
    restore = partial(
        restore_fluxes,
        scope=scope,
        carry_out=lambda operand, axis: _rebuild(operand.diff(axis), vocabulary, 0),
        wrap=lambda operand, axis: vocabulary.diff(operand, {axis: 1}),
    )
    return map_right_sides(restore, scalar_equations(written, scope))


def map_right_sides(change: Callable[[Any], sympy.Expr], equations: Sequence[sympy.Eq]) -> list[sympy.Eq]:
    """Apply a function to the right side of each equation, and leave the equations unevaluated."""
    return [sympy.Eq(equation.lhs, change(equation.rhs), evaluate=False) for equation in equations]


def with_values(equations: Sequence[sympy.Eq], values: Mapping[sympy.Symbol, float]) -> list[sympy.Eq]:
    """Put numbers in the place of symbols on the right side of each equation."""
    return map_right_sides(partial(with_numbers, values=values), equations)


def as_written(ansatz: Any, vocabulary: Vocabulary) -> list[sympy.Eq]:
    """Read an ansatz in the names of the scope, without carrying out its vector calculus."""
    equations = []
    for law in ansatz if isinstance(ansatz, list | tuple) else [ansatz]:
        is_text = isinstance(law, str)
        equations += read_equations(law, vocabulary) if is_text else [_rebuild_equation(law, vocabulary)]
    if not equations:
        raise InputError("The ansatz is empty. Give an equation such as 'u_t = D*u_xx + f(u)'.")
    return equations


def _rebuild_equation(equation: Any, vocabulary: Vocabulary) -> sympy.Eq:
    if isinstance(equation, bool | sympy.logic.boolalg.BooleanAtom):
        raise InputError(
            f"An equation has collapsed to {equation}. Write sympy.Eq(left, right), not ==, and "
            "make each field a function of the coordinates, as in Function('u')(x, t), before using diff."
        )
    if isinstance(equation, sympy.Expr):
        raise TermError(str(equation), "it is not an equation; write sympy.Eq(left, right)")
    if not isinstance(equation, sympy.Eq):
        raise InputError(f"An ansatz is text, a sympy.Eq or a list of them, not {type(equation).__name__}.")
    return sympy.Eq(*[_rebuild(side, vocabulary, 0) for side in equation.args], evaluate=False)


def _rebuild(node: sympy.Basic, vocabulary: Vocabulary, depth: int) -> Any:
    """Rebuild a user's expression through the vocabulary, which checks each name and call."""
    if depth > limits.MAX_NESTING:
        raise InputError(f"it is nested more than {limits.MAX_NESTING} deep")
    with naming_term(lambda: str(node)):
        if node.is_Atom:
            return _rebuild_atom(node, vocabulary)
        return _rebuild_compound(node, vocabulary, depth + 1)


def _rebuild_atom(node: sympy.Basic, vocabulary: Vocabulary) -> Any:
    if not isinstance(node, sympy.Symbol):
        limits.check_numbers(node)
        return node
    meaning = vocabulary.name(node.name)
    if meaning in CONSTANTS.values():
        raise InputError(f"{node.name} is a number in printed equations; use sympy.{node.name} or rename it")
    return meaning


def _rebuild_compound(node: sympy.Basic, vocabulary: Vocabulary, depth: int) -> Any:
    def rebuilt(parts: Any) -> list[Any]:
        return [_rebuild(part, vocabulary, depth) for part in parts]

    if isinstance(node, sympy.Derivative):
        counts: Counter[sympy.Expr] = Counter()
        for variable, order in node.variable_count:
            if not order.is_Integer:
                raise InputError("the order of a derivative must be a whole number")
            counts[_rebuild(variable, vocabulary, depth)] += int(order)
        return vocabulary.diff(_rebuild(node.expr, vocabulary, depth), counts)
    if isinstance(node, sympy.Subs) and (curve := split_curve(node)):
        return _substituted_derivative(curve[0].name, curve[1], rebuilt(curve[2]), vocabulary)
    if isinstance(node, SplineFunction):
        return node.func(*rebuilt(node.args))
    if isinstance(node, AppliedUndef | convolve | Operator) or node.func in KNOWN_FUNCTIONS.values():
        return vocabulary.call(node.func.__name__, rebuilt(node.args))
    if isinstance(node, sympy.Pow):
        return power(*rebuilt(node.args))
    if isinstance(node, _STRUCTURE):
        return node.func(*rebuilt(node.args))
    advice = "; write convolve(K(x), u) for nonlocal coupling" if isinstance(node, sympy.Integral) else ""
    raise InputError(f"{type(node).__name__} is not supported{advice}")


def _substituted_derivative(
    name: str, orders: tuple[int, ...], arguments: list[sympy.Expr], vocabulary: Vocabulary
) -> sympy.Expr:
    """Rebuild the `Subs` that ``diff`` makes of a curve of a compound argument, or of a shifted field."""
    scope = vocabulary.scope
    if not scope.read_field(name):
        return vocabulary.call(name, arguments, orders)
    field = vocabulary.call(name, arguments)
    counts = {
        axis: order
        for argument, order in zip(arguments, orders, strict=True)
        for axis in scope.coordinates
        if order and argument.has(axis)
    }
    return vocabulary.diff(field, counts)
