"""The equations of an ansatz, sorted into the law of each field and what each sensor reads."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from symid.errors import InputError
from symid.symbolic.canonical import as_written, canonical_of
from symid.symbolic.constants import constants_in
from symid.symbolic.curves import convolve
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in
from symid.symbolic.geometry import Geometry
from symid.symbolic.left_side import solved
from symid.symbolic.parametric import pointwise
from symid.symbolic.printing import to_text
from symid.symbolic.reductions import Reduction
from symid.symbolic.scope import Scope
from symid.symbolic.vocabulary import Vocabulary

_NAME = r"[^\W\d]\w*"
_PLAIN_LAW = re.compile(rf"\s*{_NAME}_tt?\s*=")
_OPERAND = re.compile(rf"\b(?:diff|laplacian|grad)\(\s*(?:{_NAME}\(\s*)?({_NAME})\s*[,)]|∇[²⁴]?({_NAME})")


def differentiated_names(ansatz: Any, scope: Scope) -> Iterator[str]:
    """Yield each name of which an ansatz takes a derivative, which makes it a field."""
    for law in ansatz if isinstance(ansatz, list | tuple) else [ansatz]:
        if isinstance(law, sympy.Basic):
            calls = (call for slope in law.atoms(sympy.Derivative) for call in slope.atoms(AppliedUndef))
            yield from (c.name for c in calls if all(scope.axis_named(str(a)) for a in c.args))
            law = " ".join(map(str, law.free_symbols))
        if isinstance(law, str):
            words = (word.rpartition("_") for word in re.findall(_NAME, law) if not scope.read_field(word))
            yield from (stem for stem, _, subscript in words if stem and scope.read_subscript(subscript))
            yield from (first or second for first, second in _OPERAND.findall(law))


def with_hidden_fields(ansatz: Any, measured: Scope) -> Scope:
    """The scope with the fields that the ansatz differentiates and the data lacks."""
    names = set(differentiated_names(ansatz, measured)) - {*measured.controls}
    hidden = [name for name in names if not (measured.read_field(name) or measured.axis_named(name))]
    return replace(measured, fields=tuple(sorted({*measured.fields, *hidden})))


def read_equations(ansatz: Any, vocabulary: Vocabulary) -> tuple[list[sympy.Eq], list[sympy.Eq]]:
    """The equations as they were written, and with their vector calculus carried out."""
    written = as_written(ansatz, vocabulary)
    return written, canonical_of(written, vocabulary.scope)


def derivatives_of(equation: sympy.Eq, scope: Scope) -> list[FieldDerivative]:
    """The fields and their derivatives that stand in an equation once all derivatives are carried out."""
    return derivatives_in(*(pointwise(side, scope) for side in equation.args))


def check_local(expression: sympy.Basic, scope: Scope, may_reduce: bool = False) -> None:
    """Refuse what a simulation from a described state cannot have: a delay, a kernel, a complex number."""
    fields = [call for call in expression.atoms(AppliedUndef) if call.name in scope.fields]
    impulses = [delta for delta in expression.atoms(sympy.DiracDelta) if delta.has(scope.coordinates[-1])]
    causes = {
        "it has a delay or a shift": any(call.args != scope.coordinates for call in fields),
        "it has a kernel": expression.has(convolve),
        "it is complex": expression.has(sympy.I),
        "it has an impulse in time; give that as the initial state, or as a short pulse": impulses,
        "mean and at stand only in what a sensor reads, as in F = mean(c, x < 1)": not may_reduce
        and expression.has(Reduction),
    }
    if cause := next((cause for cause, holds in causes.items() if holds), None):
        raise InputError(f"Cannot use {to_text(expression, scope)} in a described experiment: {cause}.")


def is_sensor(equation: sympy.Eq, scope: Scope, measured: Sequence[str]) -> bool:
    """Whether it sets a measured variable to a function of other fields."""
    left = equation.lhs
    is_variable = scope.is_field(left) and left.name in measured and left.args == scope.coordinates
    return is_variable and not equation.rhs.has(left.func)


def needs_description(ansatz: Any, measured: Scope) -> bool:
    """Whether an ansatz has a capacity, a steady law, or a sensor that reads more than a sum of fields."""
    laws = ansatz if isinstance(ansatz, list | tuple) else [ansatz]
    texts = [line for law in laws if isinstance(law, str) for line in re.split(r"[;\n]", law) if "=" in line]
    if all(isinstance(law, str) for law in laws) and all(map(_PLAIN_LAW.match, texts)):
        return False
    try:
        scope = with_hidden_fields(ansatz, replace(measured, geometry=Geometry()))
        equations = read_equations(ansatz, Vocabulary(scope))[1]
        if scope.fields == tuple(sorted(measured.fields)):  # a hidden field may be behind a lagging sensor
            equations = [solved(equation, scope) for equation in equations]
        sides = [(e, pointwise(e.lhs, scope), pointwise(e.rhs, scope)) for e in equations]
    except InputError:
        return bool(re.search(r"\b(mean|at)\(", str(ansatz)))
    if any(any(d.shifts) for _, *pair in sides for d in derivatives_in(*pair)):
        return False
    has_rates = any(d.orders[0] for _, *pair in sides for d in derivatives_in(*pair))
    for equation, left, right in sides:
        rates = [d for d in derivatives_in(left) if d.orders[0]]
        if is_sensor(equation, scope, measured.fields):
            weights = sympy.expand(right).as_coefficients_dict()
            if has_rates and not all(isinstance(f, FieldDerivative) and not any(f.orders) for f in weights):
                return True
        elif not has_rates:
            # Without an unknown, it is the constraint of a flow.
            if any(any(d.orders) for d in derivatives_in(left, right)) and (
                equation.rhs != 0 or constants_in(equation, scope)
            ):
                return True
        elif rates and all(not left.diff(rate).has(*rates) for rate in rates):
            # A capacity: several rates, or one with a factor.
            is_scaled = len(rates) > 1 or not left.diff(rates[0]).is_number
            if is_scaled and not any(any(rate.orders[1:]) for rate in rates):
                return True
    return False


def commuted_lag(equation: sympy.Eq, name: str, scope: Scope) -> tuple[sympy.Eq, sympy.Expr]:
    """A linear lag of a mean is the mean of a field that lags. Return that field's law, and the sensor."""
    (reduction, *others), field = sorted(equation.atoms(Reduction), key=str), scope.field(name)
    signal = sympy.Dummy()
    residual = pointwise((equation.lhs - equation.rhs).xreplace({reduction: signal}), scope)
    slopes = sympy.Tuple(*(residual.diff(symbol) for symbol in (signal, *derivatives_in(residual))))
    is_linear = not (derivatives_in(*slopes) or slopes.has(signal, *scope.coordinates[:-1]))
    if others or not is_linear or any(d.field != name or any(d.orders[1:]) for d in derivatives_in(residual)):
        check_local(equation, scope)
    sides = (side.xreplace({reduction: reduction.args[0]}) for side in equation.args)
    return sympy.Eq(*sides, evaluate=False), reduction.func(field, *reduction.args[1:])


def sort_equations(
    equations: Sequence[sympy.Eq], scope: Scope, measured: Sequence[str]
) -> tuple[dict[str, sympy.Eq], dict[str, sympy.Expr]]:
    """The law of each field, and the sensor of each variable that the laws predict.

    A law belongs to the field with the highest derivative in it, first in time and then in space.
    """
    sensors = {e.lhs.name: e.rhs for e in equations if is_sensor(e, scope, measured)}
    balances = [e for e in equations if not is_sensor(e, scope, measured)]
    if len(sensors) + len(balances) < len(equations):
        raise InputError("A measured variable has two equations. Leave one out.")
    laws: dict[str, sympy.Eq] = {}
    ranked = [(d, e) for e in balances for d in derivatives_of(e, scope)]
    for derivative, equation in sorted(ranked, key=lambda pair: _rank(pair[0], pair[1], scope), reverse=True):
        if derivative.field in sensors:
            raise InputError(f"{derivative.field} is what a sensor reads, so it cannot stand in a law too.")
        is_own = any(derivative.orders) or derivative.field not in measured
        if is_own and derivative.field not in laws and not any(equation is law for law in laws.values()):
            laws[derivative.field] = equation
    if idle := [e for e in balances if not any(e is law for law in laws.values())]:
        raise InputError(
            f"{to_text(idle[0], scope)} determines no field that lacks an equation. Each field takes one "
            "equation with a derivative of it, and a sensor has its variable alone on the left."
        )
    if lawless := [name for name in scope.fields if name not in {*laws, *measured}]:
        raise InputError(
            f"{lawless[0]} is not in the data, which has {', '.join(measured)}, and has no equation. "
            "Check its name."
        )
    laws = dict(sorted(laws.items(), key=lambda pair: balances.index(pair[1])))
    for name in [name for name in laws if name in measured]:
        sensors[name] = scope.field(name)
    for name, law in laws.items():
        check_local(
            commuted_lag(law, name, scope)[0] if name in measured and law.has(Reduction) else law, scope
        )
    for sensor in sensors.values():
        check_local(sensor, scope, may_reduce=True)
    _check_observed(laws, sensors, scope, measured)
    return laws, sensors


def _rank(derivative: FieldDerivative, equation: sympy.Eq, scope: Scope) -> tuple[int, int, bool]:
    return derivative.orders[0], sum(derivative.orders), equation.lhs.has(scope.field(derivative.field))


def _check_observed(
    laws: Mapping[str, sympy.Eq], sensors: Mapping[str, sympy.Expr], scope: Scope, measured: Sequence[str]
) -> None:
    seen = {call.name for sensor in sensors.values() for call in sensor.atoms(AppliedUndef)}
    for _ in laws:
        seen |= {d.field for name in seen & laws.keys() for d in derivatives_of(laws[name], scope)}
    if not laws:
        raise InputError("The ansatz has no law. Add one, such as c_t = D*c_xx.")
    if unseen := [name for name in laws if name not in seen]:
        raise InputError(
            f"{unseen[0]} is not in the data, which has {', '.join(measured)}, and no measured variable "
            f"depends on it. Rename the data's field with --field {unseen[0]}={measured[0]} (field=), or say "
            f"what the sensor reads, as in {measured[0]} = a*{unseen[0]}."
        )
    if any(d.orders[0] for s in sensors.values() for d in derivatives_in(pointwise(s, scope))):
        raise InputError(
            "A sensor cannot read a derivative in time. Write the right side of its law instead."
        )
