"""Laws with finitely many constants, as the fit by prediction takes them: from an ansatz, or from a model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement

import sympy
from sympy.core.function import AppliedUndef

from symid.evidence.problem import Problem
from symid.evidence.source import SAMPLING
from symid.latent.sampling import is_coarsely_sampled
from symid.model.model import Model
from symid.model.schema import Curve
from symid.prediction.reading import has_few_frames
from symid.prediction.segments import Unpredictable
from symid.prediction.selection import Term, transport_terms, with_terms
from symid.prediction.state_space import orders_of_law
from symid.symbolic.canonical import map_right_sides
from symid.symbolic.combinations import with_combinations
from symid.symbolic.hidden import System
from symid.symbolic.library import placeholders
from symid.symbolic.parametric import ParametricLaw, Values
from symid.symbolic.scope import TIME


@dataclass(frozen=True)
class Proposal:
    """A law to fit. Making one raises `Unpredictable` if no simulation can fit it.

    Attributes:
        values: Those of its constants that are known from another fit.
        names: Those of the constants that a model reports as parameters.
        curves: By left side, the closed forms that the law holds.
        is_searched: Whether a source chose its terms on samples that were fine enough for it.
    """

    law: ParametricLaw
    values: Values = field(default_factory=dict)
    names: Mapping[sympy.Symbol, str] = field(default_factory=dict)
    curves: Mapping[str, Sequence[Curve]] = field(default_factory=dict)
    is_searched: bool = False

    def __post_init__(self) -> None:
        orders_of_law(self.law)
        if not self.law.constants:
            raise Unpredictable("A fit by prediction needs a constant to fit.")

    def starting_at(self, parameters: Mapping[str, float]) -> "Proposal":
        """With the values that another fit gave to constants of the same names."""
        names = {constant: self.names.get(constant, constant.name) for constant in self.law.constants}
        return replace(self, values={c: parameters[name] for c, name in names.items() if name in parameters})


def from_ansatz(system: System) -> Proposal:
    """The ansatz in the user's own constants, or in their combinations where it has only those."""
    formulas, (placeholder,) = system.constants.formulas, placeholders(1)

    def written_out(call: AppliedUndef) -> sympy.Expr:
        declared = formulas[call.name]
        return declared.formula.xreplace({**declared.meanings, placeholder: call.args[0]})

    def with_formulas(right: sympy.Expr) -> sympy.Expr:
        return right.xreplace({c: written_out(c) for c in right.atoms(AppliedUndef) if c.name in formulas})

    equations = tuple(map_right_sides(with_formulas, system.equations))
    law, names = with_combinations(
        ParametricLaw(system.scope, equations, system.sums, system.constants.limits)
    )
    return Proposal(law, names=names)


def from_model(model: Model) -> Proposal:
    """The closed form of a model, in its symbols. An origin that is only a convention stays where it is."""
    record = model.record
    symbols = {sympy.Symbol(s.symbol): s.name for equation in record.equations for s in equation.symbols}
    curves = {equation.lhs: equation.curves for equation in record.equations}
    is_whole = record.covariance and all(curve.formula for some in curves.values() for curve in some)
    has_force = any(e.random_force for e in record.equations) or any(v.force for v in record.vectors.values())
    if not is_whole or record.splines or record.constraints or has_force:
        raise Unpredictable(
            "A fit by prediction takes a law in closed form, with no constraint or unknown force."
        )
    if record.limits or any(
        name.isidentifier() and name not in symbols.values() for name in model.record.parameters
    ):
        raise Unpredictable("The law's coefficients are formulas in its constants, or have limits.")
    evolving = [equation.lhs.atoms(AppliedUndef).pop().name for equation in model.symbolic]
    sums = record.measured or {name: {name: 1.0} for name in evolving}
    assert record.covariance is not None
    fixed = {s: model.symbols[s] for s, name in symbols.items() if not record.covariance.of([name]).any()}
    if fixed and any(curves.values()):
        raise Unpredictable("A curve of this law is written about a fixed origin.")
    law = ParametricLaw(model.scope, tuple(model.symbolic), sums).with_fixed(fixed)
    names = {symbol: name for symbol, name in symbols.items() if name in model.record.parameters}
    return Proposal(law, model.symbols, names, curves, SAMPLING.code not in record.failed_checks)


def from_fitted(model: Model, system: System | None) -> Proposal:
    """A model's closed form, or else the ansatz that it was fitted from, with the model's constants."""
    try:
        return from_model(model)
    except Unpredictable:
        if not system or any(equation.dropped for equation in model.record.equations):
            raise
        proposal = from_ansatz(system).starting_at(model.parameters)
        if len(proposal.values) < len(proposal.law.constants):
            raise
        return proposal


def plain_laws(problem: Problem) -> Iterator[Proposal]:
    """Starts for the search by prediction: diffusion, alone and with advection.

    Except on a line of few probes, each also has the reactions of up to two fields. A front that grows
    would otherwise pass for one that drifts.
    """
    observations, scope = problem.observations, problem.observations.scope
    is_short = has_few_frames(observations)
    has_reactions = is_short or not is_coarsely_sampled(observations)
    is_plain = scope.space and not (scope.controls or scope.vectors or observations.complex_fields)
    if len(scope.fields) > 1 + is_short or not is_plain or scope.geometry.kind != "cartesian":
        raise Unpredictable(
            "The search by prediction takes one real field along straight axes, or two in a few frames, "
            "with no control."
        )
    fields = list(map(scope.field, scope.fields))
    rests = (sympy.Eq(scope.derivative(u, {TIME: 1}), sympy.S.Zero, evaluate=False) for u in fields)
    law = ParametricLaw(scope, (*rests,), {name: {name: 1.0} for name in scope.fields})
    terms = transport_terms(scope)
    diffusions = [next(term for term in terms if term.field == name) for name in scope.fields]
    drifts = [term for term in terms if term.is_linear and term.order == 2]
    products = [sympy.Mul(*some) for n in (1, 2) for some in combinations_with_replacement(fields, n)]
    reactions = [Term(name, p, 2, False) for name in scope.fields for p in products if has_reactions]
    for others in (reactions, reactions + drifts):
        yield Proposal(with_terms(law, diffusions + others)[0])
