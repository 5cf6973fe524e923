"""A law split into diffusion with linear reactions, which each mode obeys alone, and further parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from symid.prediction.segments import Unpredictable
from symid.symbolic.curves import SplineFunction, convolve
from symid.symbolic.field_derivatives import FieldDerivative, derivatives_in, summands, unit_orders
from symid.symbolic.hidden import IMMOBILE
from symid.symbolic.parametric import ParametricLaw, pointwise
from symid.symbolic.scope import TIME


class Part(NamedTuple):
    """A summand of a field's rate: `factor` in the constants, times `term`, times any unknown functions.

    The term is taken from the samples. With an `axis`, it is the flux ∂(f ∂term) along that, where f is the
    function of space.
    """

    field: str
    factor: sympy.Expr
    term: sympy.Expr
    of_space: str = ""
    of_time: str = ""
    axis: int | None = None


@dataclass(frozen=True, eq=False)
class SplitLaw:
    """f_t = sum over g of (reactions[f, g] + diffusivities[f, g] ∇²) g, plus the `parts`.

    Making one raises `Unpredictable` for a law that has no such form.
    """

    law: ParametricLaw

    def __post_init__(self) -> None:
        scope = self.law.scope
        rates = [sympy.Derivative(field, sympy.Symbol(TIME)) for field in map(scope.field, scope.fields)]
        if any(equation.lhs not in rates for equation in self.law.equations):
            raise Unpredictable("A fit on cells takes laws of first order in time.")
        calls = {call for e in self.law.equations for call in e.atoms(AppliedUndef, convolve)}
        if any(c.func == convolve or (c.name in scope.fields and c != scope.field(c.name)) for c in calls):
            raise Unpredictable("A fit on cells takes no delay, shift or kernel.")
        if scope.vectors or scope.geometry.is_curved or any(e.has(sympy.I) for e in self.law.equations):
            raise Unpredictable("A fit on cells takes real scalars along straight axes.")
        for derivative in derivatives_in(*(part.term for part in self.parts)):
            orders = derivative.orders
            if derivative.field in self.law.hidden:
                raise Unpredictable("In a fit on cells, hidden fields only diffuse and react linearly.")
            if orders[0] or sum(orders) > min(max(orders), 2):
                raise Unpredictable("A fit on cells takes first and second derivatives along single axes.")
        if len(self.functions) - bool(self.source) > 1:
            raise Unpredictable("A fit on cells takes one unknown function beside a source.")
        is_solved = np.isclose(np.diag(self.from_variables @ self.sums), 1)
        if not self.diffusing.any() or not is_solved[self.diffusing].all():
            raise Unpredictable("A fit on cells needs diffusion, of no more fields than were measured.")

    @cached_property
    def fields(self) -> list[str]:
        return [lhs.field for lhs in self.law.rates]

    @cached_property
    def functions(self) -> dict[str, tuple[str, ...]]:
        """The axes of each unknown function, in the order of its arguments."""
        scope, functions = self.law.scope, dict[str, tuple[str, ...]]()
        for call in sorted({c for e in self.law.equations for c in e.rhs.atoms(AppliedUndef)}, key=str):
            axes = tuple(map(str, call.args))
            if call.name not in scope.fields:
                is_plain = axes == (TIME,) or (
                    set(axes) <= set(scope.space) and len(set(axes)) == len(axes) < 3
                )
                if not is_plain or functions.setdefault(call.name, axes) != axes:
                    raise Unpredictable("A fit on cells takes unknown functions of space or of time alone.")
        return functions

    def _flux(self, field: str, summand: sympy.Expr) -> Part | None:
        """The part of a summand c ∂(f ∂u), in which f is an unknown function of space."""
        scope = self.law.scope
        factor, outer = summand.as_independent(*scope.coordinates, as_Add=False)
        if not (isinstance(outer, sympy.Derivative) and len(outer.variables) == 1):
            return None
        for call in (c for c in sympy.Mul.make_args(outer.expr) if getattr(c, "name", "") in self.functions):
            inner, axis = pointwise(outer.expr / call, scope), scope.array_axes.index(outer.variables[0].name)
            is_slope = (
                isinstance(inner, FieldDerivative) and inner.orders == unit_orders(len(inner.orders))[axis]
            )
            if is_slope and axis and inner.field == field and self.functions[call.name] != (TIME,):
                return Part(field, factor, inner.underived, call.name, axis=axis - 1)
        return None

    def _parts_of(self, field: str, summand: sympy.Expr) -> Iterator[Part]:
        if flux := self._flux(field, summand):
            yield flux
            return
        for flat in summands(pointwise(summand, self.law.scope)):
            calls = [c for c in sympy.Mul.make_args(flat) if isinstance(c, AppliedUndef)]
            of_time, of_space = ([c.name for c in calls if c.has(sympy.Symbol(TIME)) == k] for k in (1, 0))
            rest = sympy.Mul(*(c for c in sympy.Mul.make_args(flat) if c not in calls))
            if rest.has(AppliedUndef) or max(len(of_time), len(of_space)) > 1:
                raise Unpredictable("In a fit on cells, an unknown function is a factor or a diffusivity.")
            factor, term = rest.as_independent(*rest.free_symbols - {*self.law.constants}, as_Add=False)
            if rest != 0:
                yield Part(field, factor, term, "".join(of_space), "".join(of_time))

    @cached_property
    def _split(self) -> tuple[sympy.Matrix, sympy.Matrix, list[Part]]:
        every = [
            part
            for field, equation in zip(self.fields, self.law.equations, strict=True)
            for summand in summands(equation.rhs)
            for part in self._parts_of(field, summand)
        ]
        count, axes = len(self.fields), len(self.law.scope.space)
        reactions, diffusivities, parts = sympy.zeros(count), sympy.zeros(count), []
        seconds = [tuple(2 * order for order in orders) for orders in unit_orders(1 + axes)[1:]]
        # A growth that only a nonlinear term limits would amplify the noise of that term.
        is_linear = all(p.term.is_Symbol or not derivatives_in(p.term) for p in every)
        along = {(f, g): [sympy.S.Zero] * axes for f in range(count) for g in range(count)}
        for part in every:
            term, is_plain = part.term, not (part.of_space or part.of_time)
            if not (is_plain and isinstance(term, FieldDerivative) and term.field in self.fields):
                parts.append(part)
                continue
            place = self.fields.index(part.field), self.fields.index(term.field)
            if not any(term.orders) and (is_linear or self.law.hidden):
                reactions[place] += part.factor
            elif term.orders in seconds:
                along[place][seconds.index(term.orders)] += part.factor
            else:
                parts.append(part)
        for (f, g), factors in along.items():
            diffusivities[f, g] = mean = sum(factors) / axes
            unequal = [
                (c - mean, FieldDerivative.of(self.fields[g], o))
                for c, o in zip(factors, seconds, strict=True)
            ]
            parts += [Part(self.fields[f], *pair) for pair in unequal if pair[0] != 0]
        return reactions, diffusivities, parts

    @property
    def reactions(self) -> sympy.Matrix:
        return self._split[0]

    @property
    def diffusivities(self) -> sympy.Matrix:
        return self._split[1]

    @property
    def parts(self) -> list[Part]:
        return self._split[2]

    @cached_property
    def source(self) -> str:
        """The function of all space axes that multiplies no field or place, if there is one."""
        space = self.law.scope.space
        for name in (name for name, axes in self.functions.items() if set(axes) == set(space)):
            terms = [part.term for part in self.parts if part.of_space == name]
            if not any(
                derivatives_in(term) or term.has(*map(sympy.Symbol, space), SplineFunction) for term in terms
            ):
                return name
        return ""

    @cached_property
    def profile(self) -> str:
        """The other unknown function, if there is one."""
        return "".join(name for name in self.functions if name != self.source)

    @property
    def is_modulated(self) -> bool:
        """Whether an unknown function of time multiplies the source."""
        return any(part.of_time and part.of_space for part in self.parts)

    def is_diffusivity(self, name: str) -> bool:
        return any(part.of_space == name and part.axis is not None for part in self.parts)

    def is_on_faces(self, name: str) -> bool:
        """Whether a function is only the diffusivity of a line. Values between its cells hold any layers."""
        axes = [part.axis for part in self.parts if part.of_space == name]
        return len(self.law.scope.space) == 1 and set(axes) == {0}

    @cached_property
    def diffusing(self) -> np.ndarray:
        """For each field, whether its Laplacian stands in the law."""
        with_flux = {part.field for part in self.parts if part.axis is not None}
        return np.array([any(self.diffusivities[:, n]) or f in with_flux for n, f in enumerate(self.fields)])

    @cached_property
    def resting(self) -> list[int]:
        """The places among the fields of those that are hidden and do not diffuse."""
        return [
            n for n, field in enumerate(self.fields) if field in self.law.hidden and not self.diffusing[n]
        ]

    @cached_property
    def sums(self) -> np.ndarray:
        """(variables, fields): what is measured."""
        return np.array([[self.law.sums[v].get(f, 0.0) for f in self.fields] for v in self.law.variables])

    @cached_property
    def from_variables(self) -> np.ndarray:
        """(fields, variables): the fields that give what is measured, if the resting ones are zero."""
        return np.linalg.pinv(self.sums * ~np.isin(range(len(self.fields)), self.resting))

    @cached_property
    def shares(self) -> list[sympy.Symbol]:
        """For each resting field, the constant that gives its first state as a share of a variable's."""
        # It may fade, but nothing feeds it.
        is_immobile = [
            not any(np.delete(self.reactions[n, :], n)) and self.sums[:, n].any() for n in self.resting
        ]
        names = [f"{self.fields[n]}.share" for n in self.resting]
        return list(map(sympy.Symbol, [IMMOBILE] if is_immobile == [True] else names))

    @cached_property
    def constants(self) -> list[sympy.Symbol]:
        return [*self.law.constants, *self.shares]
