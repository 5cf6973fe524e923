"""A fitted ansatz: nonparametric transformations, on the way to an equation."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import xarray as xr

from symid.checks import run_checks
from symid.discovery.cell_search import with_source_tried
from symid.discovery.decision import decide
from symid.discovery.drives import with_drive_tried
from symid.discovery.finishing import finished
from symid.discovery.flicker import with_flicker_tried
from symid.discovery.lagged_field import with_hidden_field_tried
from symid.discovery.provenance import provenance_of, units_in
from symid.discovery.response import with_response_tried
from symid.discovery.solution import Solution, in_closed_form
from symid.discovery.templates import Templates, read_templates
from symid.discovery.transformations import transformations_of
from symid.evidence.problem import Problem
from symid.evidence.source import Source
from symid.inference.delay_profile import DelayProfile
from symid.inference.estimate import Estimate
from symid.inference.law import Law
from symid.inference.posterior import Posterior
from symid.inference.shapes import free_spline, polynomials
from symid.inference.transformation import Transformation
from symid.inference.verdict import Check, Status, Verdict, failed_codes, overall, verdict_of
from symid.model.construction import record_of
from symid.model.model import Model
from symid.observation.observations import Observations
from symid.printable import percent
from symid.progress import entry_point, stage
from symid.symbolic.library import as_ansatz_text, describe
from symid.symbolic.scope import Scope


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The transformations of an ansatz. `select` drops the redundant ones, and `closed_form` makes a `Model`.

    Attributes:
        source: The source of evidence that gave it, with the problem and the log of the search.
        solutions: One for each set of equations that share unknowns.
        delays: The fit against each unknown delay.
    """

    source: Source
    solutions: Sequence[Solution]
    delays: Sequence[DelayProfile] = ()
    selected: bool = False

    @property
    def experiment(self) -> Observations:
        """The data that was fitted. `Model.validate` takes it without reading the data anew."""
        return self.source.observations

    @property
    def scope(self) -> Scope:
        """The fields and space axes. With a latent field, those of the ansatz, which may be hidden."""
        return self.source.scope

    @property
    def _estimates(self) -> list[Estimate]:
        return [solution.posterior.estimate for solution in self.solutions]

    def _terms(self, estimate: Estimate) -> set[int]:
        every = {
            index for index, is_selectable in enumerate(estimate.dictionary.is_selectable) if is_selectable
        }
        return estimate.kept_terms if self.selected else every

    def _constants(self, estimate: Estimate) -> tuple[int, ...]:
        terms, atoms = self._terms(estimate), estimate.dictionary.atoms
        return tuple(index for index, atom in enumerate(atoms) if atom.term in terms and not atom.exponents)

    @cached_property
    def _laws(self) -> list[Law]:
        """With every curve as a free spline."""
        laws = []
        for estimate in self._estimates:
            curves = sorted(self._terms(estimate) & estimate.dictionary.curves.keys())
            splines = [free_spline(estimate, term) for term in curves]
            laws.append(Law(estimate, [*polynomials(estimate, self._constants(estimate)), *splines]))
        return laws

    @property
    def is_declared(self) -> bool:
        """Whether the ansatz was the user's own."""
        return self._estimates[0].dictionary.library.declared

    @cached_property
    def _checks(self) -> dict[str, list[Check]]:
        """By the left side of each equation."""
        pairs = ((solution.posterior, lhs) for solution in self.solutions for lhs in solution.library.lhs)
        return {as_ansatz_text(lhs, self.scope): run_checks(posterior, lhs) for posterior, lhs in pairs}

    @property
    def failed_checks(self) -> set[str]:
        """The codes of the checks that any equation fails, before any closed form is chosen."""
        return failed_codes(check for checks in self._checks.values() for check in checks)

    @property
    def _verdict(self) -> Verdict:
        return overall({lhs: verdict_of(checks) for lhs, checks in self._checks.items()})

    @property
    def status(self) -> Status:
        """Before any closed form is chosen."""
        return self._verdict.status

    @property
    def psi(self) -> float:
        """The maximal correlation between the two sides. Of several equations, the lowest."""
        return min(law.psi for law in self._laws)

    @cached_property
    @entry_point("Fitting")
    def transformations(self) -> dict[str, Transformation]:
        """By name, with each equation's left side before its terms."""
        pairs = zip(self._laws, self.solutions, strict=True)
        units = units_in(self.experiment.records, self.scope)
        return {
            transformation.name: transformation
            for law, solution in pairs
            for transformation in transformations_of(law, solution.evidence.sample, units)
        }

    @property
    def dropped(self) -> list[str]:
        """The terms of the ansatz that the evidence does not keep."""
        every = [solution.posterior.diagnostics for solution in self.solutions]
        terms = [
            term for diagnostics in every for term in diagnostics.dropped(diagnostics.estimate.kept_terms)
        ]
        return [describe(term, self.scope) for term in terms]

    def select(self) -> "Fit":
        """The fit of only those terms whose evidence stands out of the noise."""
        return replace(self, selected=True)

    @entry_point("Fitting")
    def closed_form(self, templates: Templates = ()) -> Model:
        """Give each curve its simplest adequate form, which may be zero, and refit everything jointly.

        The law is then checked by simulating it, and refitted by that where the source leaves it in doubt.
        Without `select`, every unknown constant stays in the equation. `templates` are formulas to try
        as well, such as "a*u/(b + u)": a list for all curves, or a list for each curve's name.
        """
        problem = self.source.problem
        model = decide(problem, lambda _: self.proposed_model(templates), self.selected, bool(templates))
        return with_remedies_tried(model, problem) if self.selected else model

    def proposed_model(self, templates: Templates = ()) -> Model:
        """The closed form with the source's own numbers and checks, before any simulation."""
        return self.model_of(self.posteriors(templates))

    def posteriors(self, templates: Templates = ()) -> list[Posterior]:
        """For each solution, with its closed forms."""
        terms = [term for estimate in self._estimates for term in estimate.dictionary.terms]
        curves = [term.name for term in terms if term.arity == 1 and not term.instrument_only]
        formulas = read_templates(templates, self.scope, curves)
        return [
            in_closed_form(
                solution, formulas, () if self.selected else self._constants(solution.posterior.estimate)
            )
            for solution in self.solutions
        ]

    def model_of(self, posteriors: Sequence[Posterior]) -> Model:
        """The model of these posteriors, which are one for each solution."""
        findings = [
            s.evidence.findings(posterior) for s, posterior in zip(self.solutions, posteriors, strict=True)
        ]
        provenance = provenance_of(self.source, self.solutions, posteriors, findings)
        forces = {field: force for finding in findings for field, force in finding.forces.items()}
        return Model(finished(record_of(posteriors, self.delays, provenance, forces)), self)

    @cached_property
    @entry_point("Fitting")
    def reconstructions(self) -> list[xr.Dataset]:
        """For each run, the latent fields, each with its standard deviation as in `u_std`.

        Other sources of evidence have none.
        """
        return self.solutions[0].evidence.reconstructions(self._estimates[0])

    def plot(self, *args: Any, **options: Any) -> Any:
        """One panel for each transformation; see `symid.plots.plot_transformations`."""
        from symid import plots  # matplotlib takes a second to import

        return plots.plot_transformations(self, *args, **options)

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td><code>{html.escape(curve.term)}</code></td><td>{curve.slope:.4g}</td><td>{percent(curve.share)}</td>"
            f"<td>{'kept' if curve.kept else 'redundant'}</td></tr>"
            for curve in sorted(self.transformations.values(), key=lambda curve: not curve.kept)
            if not curve.left and (curve.kept or self.is_declared)
        )
        head = "<tr><th>Term</th><th>Slope</th><th>Share of the change</th><th></th></tr>"
        verdict = f"<p><b>{self.status}</b>: {html.escape(self._verdict.reason)} Ψ = {self.psi:.4f}.</p>"
        hint = "<p><code>.plot()</code> draws the terms. <code>.closed_form()</code> gives the law.</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{verdict}<table>{head}{rows}</table>{hint}</div>'

    def __repr__(self) -> str:
        rows = [f"Fit with Psi = {self.psi:.6f}"]
        for curve in self.transformations.values():
            rows.append(
                f"  {curve.term:<28} slope {curve.slope:>11.5g}{'' if curve.kept else '  (redundant)'}"
            )
        return "\n".join([*rows, ": ".join(self._verdict)])


@stage("trying remedies")
def with_remedies_tried(model: Model, problem: Problem) -> Model:
    """Try flicker, a drive, a hidden field, a sensor's response and a free source on a law in doubt."""
    model = with_drive_tried(with_flicker_tried(model, problem), problem)
    model = with_hidden_field_tried(model, problem, lambda *solved: Fit(*solved).select().proposed_model())
    return with_source_tried(with_response_tried(model, problem), problem)
