"""From the posteriors of a source to the record of a model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isclose

import numpy as np
import sympy
from msgspec.structs import replace
from scipy.linalg import block_diag
from sympy.core.function import AppliedUndef

from symid.checks import run_checks
from symid.evidence.force import RandomForce
from symid.inference.choices import DEVIATIONS_FOR_95, SMALL_TERM
from symid.inference.delay_profile import DelayProfile
from symid.inference.expansion import Expansion
from symid.inference.posterior import OtherDelay, OtherForm, OtherTerms, Posterior, Rival
from symid.inference.shapes import Formula, Polynomial, Shape, Spline
from symid.inference.transformation import function_of, inverse_spline
from symid.inference.verdict import verdict_of
from symid.model.edits import sealed_record
from symid.model.fitted_numbers import DEFAULT_DIGITS, Uncertain
from symid.model.naming import LawNumbers, SymbolNames
from symid.model.schema import (
    Alternative,
    Bound,
    Coefficient,
    Covariance,
    Curve,
    Equation,
    FreeSymbol,
    ModelRecord,
    Parameter,
    Provenance,
    Statement,
    StoredSpline,
    band,
    coefficient_names,
    label,
)
from symid.model.statements import Statements, eliminated_terms
from symid.symbolic.curves import SplineFunction, spline_function
from symid.symbolic.field_derivatives import FieldDerivative, to_fields
from symid.symbolic.library import as_ansatz_text, describe, placeholders
from symid.symbolic.origins import about, level_name
from symid.symbolic.printing import in_order, to_text
from symid.symbolic.products import replaced
from symid.symbolic.scope import TIME

# An origin of a million spreads takes so many digits more.
ORIGIN_DIGITS = 6


def record_of(
    posteriors: Sequence[Posterior],
    delays: Sequence[DelayProfile],
    provenance: Provenance,
    forces: Mapping[str, RandomForce],
) -> ModelRecord:
    """The model of these posteriors. `forces` has the random force on each field that has one."""
    dictionaries = [posterior.law.dictionary for posterior in posteriors]
    taken = {term.name for dictionary in dictionaries for term in dictionary.terms} | {d.name for d in delays}
    names = SymbolNames(provenance.scope.with_eliminated, taken)
    count = sum(len(dictionary.lhs) for dictionary in dictionaries)
    writers = [_EquationWriter(posterior, delays, provenance, names, count) for posterior in posteriors]
    equations = [
        writer.equation(lhs, forces.get(lhs.field)) for writer in writers for lhs in writer.library.lhs
    ]
    used = {parameter.name for equation in equations for parameter in equation.parameters}
    has_nablas = any(w.written.has_nablas(field) for w in writers for field in w.library.fields)
    has_nablas &= not any(w.law.transformation_of(lhs) for w in writers for lhs in w.library.lhs)
    notes = [*provenance.notes, *(note for writer in writers for note in writer.notes())]
    return sealed_record(
        equations,
        _joint_covariance([w.numbers for w in writers], [d for d in delays if d.name in used]),
        replace(provenance, notes=notes),
        splines={name: spline for writer in writers for name, spline in writer.splines.items()},
        statements=[statement for writer in writers if has_nablas for statement in writer.statements()],
    )


def _joint_covariance(numbers: Sequence[LawNumbers], delays: Sequence[DelayProfile]) -> Covariance:
    """Assemble a model's covariance, which is block-diagonal as libraries and delays are fitted apart."""
    blocks = [library.record for library in numbers if library.gradients]
    blocks += [Covariance([d.name], [[(d.half_width / DEVIATIONS_FOR_95) ** 2]]) for d in delays]
    matrix = block_diag(*(block.matrix for block in blocks)).tolist() if blocks else []
    return Covariance([name for block in blocks for name in block.names], matrix)


class _EquationWriter:
    """Writes the equations of one posterior, and gathers their `numbers` and `splines` on the way."""

    def __init__(
        self,
        posterior: Posterior,
        delays: Sequence[DelayProfile],
        provenance: Provenance,
        names: SymbolNames,
        count: int,
    ) -> None:
        self.posterior, self.law, self.delays = posterior, posterior.law, delays
        self.provenance, self.count = provenance, count
        self.terms, self.library = self.law.dictionary.terms, self.law.dictionary.library
        self.scope, self.expansion = provenance.scope.with_eliminated, Expansion(self.law)
        self.written = Statements(self.expansion, provenance.scope)
        self.numbers = LawNumbers(self.expansion, names)
        self.splines: dict[str, StoredSpline] = {}

    def equation(self, lhs: FieldDerivative, force: RandomForce | None) -> Equation:
        field, diagnostics = lhs.field, self.posterior.diagnostics
        shapes, summands = self.law.shapes_in(field), self.expansion.terms(field)
        delays = [profile for profile in self.delays if profile.name in self.law.delays_in(field)]
        parameters = self._named(field) + [
            parameter for shape in shapes for parameter in self._parameters(shape)
        ]
        rhs, form = self.expansion.total(summands), self._with_delays(self.expansion.conservation_form(field))
        parameters += [
            self._origin(name, s, lhs) for name, s in self.expansion.origins.items() if form.has(s)
        ]
        if transformation := self.law.transformation_of(lhs):
            inverse = inverse_spline(self.law, transformation, diagnostics.coverage)
            name, summands = f"{self.terms[transformation.term].name}_inverse", {}
            rhs, form = (
                spline_function(name, inverse)(side) if inverse else sympy.S.Zero for side in (rhs, form)
            )
        left = as_ansatz_text(lhs, self.scope)
        written = {to_fields(term, self.scope): coefficient for term, coefficient in summands.items()}
        terms = self.numbers.add_terms(written, left, self.count, self.scope)
        form, symbols = self.numbers.in_symbols(form)
        rhs, form = (side + eliminated_terms(field, self.provenance.scope) for side in (rhs, form))
        self._store_splines(rhs, shapes)
        dropped = diagnostics.dropped({shape.term for shape in self.law.shapes})
        return Equation(
            lhs=left,
            rhs=to_text(rhs, self.scope),
            conservation_form=to_text(form, self.scope),
            symbols=symbols + [FreeSymbol(profile.name, profile.name, profile.delay) for profile in delays],
            psi=self.law.psi,
            **verdict_of(checks := run_checks(self.posterior, lhs))._asdict(),
            unexplained=diagnostics.unexplained,
            terms=terms,
            curves=[self._curve(shape) for shape in shapes if self._is_reported_curve(shape)],
            parameters=parameters
            + [Parameter(d.name, *Uncertain(d.delay, d.half_width).stored) for d in delays],
            dropped=[describe(term, self.scope) for term in dropped if term.parts[0].field == field],
            bounds=self._bounds(field),
            rivals=[self._rival(rival, lhs) for rival in self.posterior.rivals_in(field)],
            probabilities=self.posterior.probabilities(field),
            missing=[describe(term, self.scope) for term in diagnostics.missing],
            checksum=None,
            random_force=force,
            checks=checks,
        )

    def notes(self) -> Iterator[str]:
        named = self.law.named
        for other in named.alternatives[:1]:
            moved = (n for n in other if not isclose(other[n], named.values[n], rel_tol=SMALL_TERM))
            if values := ", ".join(f"{name} = {other[name]:.2g}" for name in moved):
                yield f"The same law also has {values}. Bound one of these constants to choose."
        for name in named.at_limits:
            yield f"{name} lies at its bound, so its interval and those of the other numbers are rough."

    def statements(self) -> list[Statement]:
        by_left: dict[sympy.Expr, list[str]] = defaultdict(list)
        for lhs in self.library.lhs:
            by_left[self.written.left(lhs)].append(lhs.field)
        return [self._statement(left, fields) for left, fields in by_left.items()]

    def _statement(self, left: sympy.Expr, fields: list[str]) -> Statement:
        summands = self.written.summands(fields[0])
        terms = [
            Coefficient(to_text(term, self.scope), *self.numbers.uncertain(summands[term]).stored)
            for term in in_order(summands, self.scope)
            if summands[term].free_symbols
        ]
        return Statement(
            to_text(left, self.scope), to_text(self.expansion.total(summands), self.scope), fields, terms
        )

    def _bounds(self, field: str) -> list[Bound]:
        diagnostics, dictionary = self.posterior.diagnostics, self.law.dictionary
        curves = {s.term for s in self.law.shapes if not isinstance(s, Polynomial) or s.exponents == ((),)}
        atoms = [a for a in diagnostics.absent_atoms(curves) if dictionary.term_of(a).parts[0].field == field]
        return [
            Bound.of(describe(diagnostics.as_term(atom), self.scope), pair)
            for atom, *pair in zip(atoms, *self.law.bounds(atoms), strict=True)
        ]

    def _named(self, field: str) -> list[Parameter]:
        """The user's constants in one equation. Where they are inseparable, the products that they make."""
        named, symbols, parameters = self.law.named, self.expansion.symbols, dict[str, Parameter]()
        places = [
            place
            for shape in self.law.shapes_in(field)
            for place in range(len(symbols))[self.law.place(shape)]
        ]
        meanings = {place: self.law.meanings[place] for place in places if place in self.law.meanings}
        for place, meaning in meanings.items():
            if meaning.is_Symbol or set(map(str, meaning.free_symbols)) - named.values.keys():
                parameters[str(meaning)] = self._parameter(str(meaning), symbols[place])
        for name in sorted(
            {str(s) for meaning in meanings.values() for s in meaning.free_symbols} - {*parameters}
        ):
            if name in named.values:
                slopes = named.gains[name]
                change = sympy.Add(
                    *(float(slope) * symbol for slope, symbol in zip(slopes, symbols, strict=True))
                )
                parameters[name] = self._parameter(
                    name, change + (named.values[name] - slopes @ self.law.parameters.mean)
                )
                # The law is printed in its own numbers, so this one needs no more digits than its interval
                # gives.
                half_width = parameters[name].interval[1] - parameters[name].value
                parameters[name] = replace(
                    parameters[name], digits=Uncertain(parameters[name].value, half_width).digits
                )
        for name in parameters.keys() & (limits := self.library.constants.limits).keys():
            value, *interval = np.clip(
                [named.values[name], *parameters[name].interval], *limits[name]
            ).tolist()
            parameters[name] = replace(parameters[name], value=value, interval=interval)
        return list(parameters.values())

    def _parameter(self, name: str, expression: sympy.Expr) -> Parameter:
        return Parameter(name, *self.numbers.add(name, expression, name.replace(".", "_")))

    def _parameters(self, shape: Shape) -> list[Parameter]:
        """Those of a closed form, and the two parts of a complex constant."""
        term, place = self.terms[shape.term], self.law.place(shape)
        if place.start in self.law.meanings:
            return []
        if isinstance(shape, Formula):
            names = [f"{term.name}.{parameter}" for parameter in shape.parameters]
        elif not term.arity and self.library.declared:
            names = [term.name]
        else:
            return []
        parameters = list(map(self._parameter, names, self.expansion.symbols[place]))
        if isinstance(shape, Formula) and shape.origin:
            origin = self.numbers.add(name := f"{term.name}.origin", sympy.Float(shape.origin))[0]
            digits = len(np.format_float_scientific(abs(origin)).split("e")[0]) - 1
            parameters.append(Parameter(name, origin, [origin] * 2, max(digits, len(str(int(abs(origin)))))))
        return parameters

    def _origin(self, of: str, symbol: sympy.Symbol, lhs: FieldDerivative) -> Parameter:
        name = label(f"{of}.origin", as_ansatz_text(lhs, self.scope), self.count)
        wish = f"{of}0" if self.count == 1 else f"{of}0{lhs.field}"
        return Parameter(name, *self.numbers.add(name, symbol, wish))

    def _with_delays(self, form: sympy.Expr) -> sympy.Expr:
        """With each fitted delay under its name again."""
        lags, time, named = dict(self.library.lags), sympy.Symbol(TIME), {}
        for call in filter(self.scope.is_field, form.atoms(AppliedUndef) if lags else ()):
            if (lag := float(time - call.args[-1])) in lags:
                named[call] = call.func(*call.args[:-1], time - lags[lag])
        return form.xreplace(named)

    def _store_splines(self, rhs: sympy.Expr, shapes: list[Shape]) -> None:
        self.splines |= {call.name: StoredSpline.of(call.spline) for call in rhs.atoms(SplineFunction)}
        for shape in shapes:
            if isinstance(shape, Spline) and (name := self.terms[shape.term].name) in self.splines:
                names = coefficient_names(name, len(shape.to_coefficients))
                self.numbers.add_linear(names, self.law.place(shape), shape.to_coefficients)

    def _of_argument(
        self, term: int, unknown: sympy.Expr, digits: int | None = None, origin: float = 0.0
    ) -> str:
        """A closed form in the placeholder, which stands for its curve's argument less the origin."""
        (argument,), (placeholder,) = self.terms[term].parts[0].arguments, placeholders(1)
        applied = about(
            replaced(unknown, {placeholder: argument}), {level_name(argument) or "": origin} if origin else {}
        )
        return as_ansatz_text(applied, self.scope, digits and digits + ORIGIN_DIGITS * bool(origin))

    def _is_reported_curve(self, shape: Shape) -> bool:
        """A built-in flux is a curve only so that it could bend. As a polynomial it is plain terms."""
        term = self.terms[shape.term]
        is_plain_flux = (
            not self.library.declared and isinstance(shape, Polynomial) and any(term.parts[0].outer)
        )
        return term.arity == 1 and not is_plain_flux

    def _curve(self, shape: Shape) -> Curve:
        term = self.terms[shape.term]
        at = self.posterior.diagnostics.coverage.marginals[shape.term].supported_points()
        kind, form = "spline", None
        if not (isinstance(shape, Spline) or term.transforms_lhs):
            kind = shape.kind if isinstance(shape, Formula) else "polynomial"
            origin = sum(float(self.expansion.numeric(s)) for s in self.expansion.origins_of(shape).values())
            form = self._of_argument(
                shape.term, self.expansion.numeric(self.expansion.unknowns[shape]), None, origin
            )
        alternatives = [
            Alternative(
                ranked.kind,
                self._of_argument(shape.term, ranked.expression, DEFAULT_DIGITS, ranked.origin),
                *map(float, (ranked.misfit, ranked.complexity, ranked.score)),
            )
            for ranked in self.posterior.forms.get(shape.term, ())
        ]
        return Curve(
            name=term.name,
            argument=as_ansatz_text(term.parts[0].arguments[0], self.scope),
            term=describe(term, self.scope),
            kind=kind,
            form=form,
            **band(at, *function_of(self.law, shape, [at])),
            alternatives=alternatives,
            formula=form and self._formula(shape),
        )

    def _formula(self, shape: Shape) -> str | None:
        """A curve's closed form in the symbols of the conservation form. A kernel has none there."""
        (part, *_), (placeholder,) = self.terms[shape.term].parts, placeholders(1)
        applied = replaced(self.expansion.unknowns[shape], {placeholder: part.arguments[0]})
        formula = self.numbers.in_known_symbols(about(applied, self.expansion.origins_of(shape)))
        return None if formula is None or part.kernel else as_ansatz_text(formula, self.scope)

    def _digits_of(self, name: str) -> int:
        """Enough for a rival's origin to be as sharp, beside the field's spread, as its other numbers."""
        spread = self.posterior.diagnostics.coverage.spreads.get(name, 0.0)
        return Uncertain(
            self.law.estimate.prior.origins[name], 0.0, spread * 10.0 ** (1 - DEFAULT_DIGITS)
        ).digits

    def _rival(self, rival: Rival, lhs: FieldDerivative) -> str:
        match rival:
            case OtherTerms():
                expansion = Expansion(self.posterior.law_of(rival))
                written = Statements(expansion, self.provenance.scope)
                is_vector = written.name_of(lhs.field) != lhs.field
                left = to_text(written.left(lhs), self.scope)
                rhs = expansion.total(
                    written.summands(lhs.field) if is_vector else expansion.terms(lhs.field)
                )
                digits = {
                    abs(float(expansion.numeric(s))): self._digits_of(n) for n, s in expansion.origins.items()
                }
                text = to_text(rhs, self.scope, lambda size: digits.get(size, DEFAULT_DIGITS))
                return f"{left} = {text}"
            case OtherForm(term=term):
                call = self._of_argument(term, sympy.Function(self.terms[term].name)(*placeholders(1)))
                form = self._of_argument(term, rival.form.expression, DEFAULT_DIGITS, rival.form.origin)
                return f"{call} = {form}"
            case OtherDelay():
                return f"{rival.name} = {rival.delay:.{DEFAULT_DIGITS}g}"
        raise TypeError(rival)
