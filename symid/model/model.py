"""The result: equations with their evidence. Printing, saving and simulating all read one typed record."""

import html
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import sympy
import xarray as xr
from msgspec import structs
from numpy.typing import ArrayLike
from sympy.core.function import AppliedUndef

from symid.data.units import with_units_of
from symid.errors import InputError
from symid.inference.verdict import Status
from symid.model import schema, storage
from symid.model.conditions import Condition, conditions_of
from symid.model.declared_form import DeclaredForm, declared_form
from symid.model.derivation import Derived, derived
from symid.model.drawing import drawn_law
from symid.model.edits import beyond_ansatz, without_stale_evidence
from symid.model.explanation import explanation
from symid.model.findings import Findings
from symid.model.fitted_numbers import DEFAULT_DIGITS, Uncertain, covariance_with
from symid.model.functions import functions_of, maps_of
from symid.model.law_constants import LawConstant, in_names, law_constants
from symid.model.next_step import Step, next_step
from symid.model.schema import Curve, ModelRecord, Parameter
from symid.model.screen import FEWEST_REMARKS, Screen, describe_prediction, reported_numbers
from symid.model.textbook import Line, Textbook
from symid.model.typesetting import align_equations, format_values, parameter_table, with_uncertainties
from symid.progress import entry_point
from symid.symbolic.canonical import with_values
from symid.symbolic.curves import SplineFunction
from symid.symbolic.parser import parse_equations
from symid.symbolic.printing import to_latex, to_text
from symid.symbolic.products import is_about_origin
from symid.symbolic.vector_calculus import div

if TYPE_CHECKING:
    from symid.observation.run import Run
    from symid.validation import Validation


class Model:
    """Equations found in data.

    Attributes:
        record: All that is saved, as typed and frozen structures.
        proposal: The `Fit` of the source that proposed its terms, if one did.
        refit: The fit by prediction, or on cells, that gave its numbers, if one did.
        experiment: The records to which it was fitted. A loaded model has none.
        validations: The runs on which its verdict was tested, each with the result.
        scope: The names of its fields, vectors, controls and space axes.
    """

    def __init__(
        self,
        record: ModelRecord,
        proposal: Any = None,
        refit: Any = None,
        solve: Callable[[], Any] | None = None,
        experiment: Any = None,
    ) -> None:
        self.record, self.proposal, self.refit, self._solve = record, proposal, refit, solve
        self.scope, self.validations = record.law_scope, list[tuple["Run", "Validation"]]()
        self.experiment: Any = fitted.experiment if (fitted := refit or proposal) else experiment

    @cached_property
    def fit(self) -> Any:
        """The `Fit` of its ansatz, which is made now if the model needed none. None for a loaded model."""
        return self.proposal or (self._solve and self._solve())

    def with_record(self, record: ModelRecord) -> "Model":
        """The same fit, with a revised record of the same law."""
        model = Model(record, self.proposal, self.refit, self._solve, self.experiment)
        model.validations = self.validations
        return model

    def with_remarks(self, *, notes: Sequence[str] = (), decisions: Sequence[str] = ()) -> "Model":
        """The same model with more notes for its reader, and more decisions of its search."""
        record = self.record
        return self.with_record(
            structs.replace(record, notes=[*record.notes, *notes], decisions=[*record.decisions, *decisions])
        )

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Model":
        """The inverse of `to_dict`, for any released format. Its equations are parsed, never executed.

        An equation that was edited is "approximate", and has no terms, parameters or intervals.
        """
        model = cls(without_stale_evidence(schema.from_builtins(storage.migrate(record))))
        model._check()
        return model

    def _check(self) -> None:
        """Refuse now what would fail later: a side that cannot be read, or a symbol without a variance."""
        covariance, count = self.record.covariance, len(self.equations)
        if covariance and (absent := {s.name for s in self.record.symbols.values()} - {*covariance.names}):
            raise InputError(f"The model is damaged: its covariance lacks {min(absent)}. {schema.REMEDY}")
        self.symbolic, self.constraints  # noqa: B018
        if malformed := [text for text in self.record.ansatz if " = " not in text]:
            raise InputError(
                f"The model is damaged: its ansatz {malformed[0]!r} is no equation. {schema.REMEDY}"
            )
        if self.record.experiment:
            self.conditions  # noqa: B018
        elif self.record.ansatz and (stray := beyond_ansatz(self.record, self.equations)):
            raise InputError(
                f"The model is damaged: its law has {stray}, which its ansatz lacks. {schema.REMEDY}"
            )
        if len({equation.lhs for equation in self.symbolic}) < count:
            raise InputError(f"The model is damaged: it has one left side twice. {schema.REMEDY}")
        self.text(symbols=True)

    def to_dict(self) -> dict[str, Any]:
        return schema.to_builtins(self.record, self._parameters)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON. If that fails, an existing file stays whole."""
        storage.write_json(self.to_dict(), path)

    def __reduce__(self) -> tuple:
        # The fit holds the data itself.
        return Model, (self.record,)

    @property
    def status(self) -> Status:
        """Of several equations, the worst."""
        return self.record.status

    @property
    def reason(self) -> str:
        return self.record.reason

    @property
    def psi(self) -> float:
        """The correlation between the two sides. Of several equations, the lowest."""
        return min(equation.psi for equation in self.record.equations)

    @property
    def notes(self) -> list[str]:
        """What a reader should know beside the status: first the region, and what the instrument did."""
        return self.record.remarks

    @cached_property
    def findings(self) -> Findings:
        """Its numbers and its evidence, rounded for display."""
        return Findings.of(self.record, self.digits_of)

    def explain(self) -> str:
        """Every term and note, the decisions of the search in order, and each check with its outcome."""
        return explanation(self.record, self.text(symbols=True), self.text(), self.findings)

    @property
    def rivals(self) -> list[str]:
        """Equations, closed forms and delays that fit about as well."""
        return [rival for equation in self.record.equations for rival in equation.rivals]

    @property
    def parameters(self) -> dict[str, float]:
        """The fitted constants by name: those of the ansatz, of closed forms, and of a law in numbers."""
        return {parameter.name: parameter.value for parameter in self._parameters}

    @property
    def _parameters(self) -> list[Parameter]:
        return [*self.record.parameters.values(), *(constant.number for constant in self._constants)]

    @cached_property
    def _constants(self) -> list[LawConstant]:
        return list(law_constants(self._textbook, self._shown_lines))

    @property
    def _formulas(self) -> dict[str, sympy.Expr]:
        return {constant.number.name: constant.formula for constant in self._constants}

    @cached_property
    def _named_law(self) -> tuple[list[sympy.Eq], list[Parameter]]:
        """A law in numbers with names in their place, or else its conservation form; and their values."""
        if len(self._constants) == len(self.symbols):
            law = [in_names(line.equation, self._constants) for line in self._lines]
            return law, [constant.number for constant in self._constants]
        return self.symbolic, [self.derive(symbol).called(symbol.name) for symbol in self.symbols]

    @property
    def terms(self) -> dict[str, float]:
        """The fitted coefficient of each term of the expanded law, by its key in `intervals`."""
        equations = self.record.equations
        return {
            schema.label(t.term, e.lhs, len(equations)): t.coefficient for e in equations for t in e.terms
        }

    @cached_property
    def _numbers(self) -> dict[str, Parameter]:
        numbers = dict[str, Parameter]()
        for equation in (equations := self.record.equations):
            terms = (t.called(schema.label(t.term, equation.lhs, len(equations))) for t in equation.terms)
            numbers |= {number.name: number for number in (*terms, *equation.parameters)}
        return numbers | {constant.number.name: constant.number for constant in self._constants}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% interval of each parameter, by name, and of each term's coefficient, as in "u*u_x".

        In a system a term's key starts with its equation's left side, as in "v_t: u".
        """
        return {name: (number.interval[0], number.interval[1]) for name, number in self._numbers.items()}

    @property
    def bounds(self) -> dict[str, float]:
        """For each term that was left out, the largest coefficient that the data allows, at 95%."""
        equations = self.record.equations
        return {
            schema.label(bound.term, e.lhs, len(equations)): np.inf
            if bound.coefficient is None
            else bound.coefficient
            for e in equations
            for bound in e.bounds
        }

    @property
    def units(self) -> dict[str, str]:
        """By the keys of `intervals`, where the units of the data settle them."""
        return {name: number.units for name, number in self._numbers.items() if number.units}

    @property
    def covariance(self) -> pd.DataFrame | None:
        """Of all fitted numbers: the keys of `intervals`, and a spline's coefficients as in "f[3]".

        None if it is not known, as for a model that was edited or saved in format 1.
        """
        stored = covariance_with(self.record, self._formulas)
        return None if stored is None else pd.DataFrame(stored.of(stored.names), stored.names, stored.names)

    def derive(self, formula: str | sympy.Expr) -> Derived:
        """A function of the parameters, such as "2*sqrt(D*r)", with its 95% interval and its units.

        It may have a name, and a unit to be converted to: "c = 2*sqrt(D*r) in mm/day".
        """
        if isinstance(formula, str) and " in " in formula:
            formula, _, units = formula.partition(" in ")
            return self.derive(formula).to(units.strip())
        return derived(self.record, formula, self._formulas)

    @property
    def periodic(self) -> tuple[str, ...]:
        """The axes along which the fitted record was periodic, by declaration or as seen in the data."""
        return tuple(self.record.wrapping)

    @property
    def curves(self) -> dict[str, type[SplineFunction]]:
        """The curves that have no closed form, as sympy functions. `curve.evaluate(values)` samples one."""
        return self.record.curves

    def parse(self, text: str) -> sympy.Expr:
        """Ansatz text, in this model's fields and curves."""
        return self.record.parse(text)

    @cached_property
    def equations(self) -> list[sympy.Eq]:
        """At full precision, in u(x, t) and Derivative, with outer derivatives carried out."""
        return [self.record.equation(e.lhs, e.rhs) for e in self.record.equations]

    @cached_property
    def constraints(self) -> list[sympy.Eq]:
        """What holds beside the equations, such as u_x + v_y = 0."""
        return [
            constraint for text in self.record.constraints for constraint in parse_equations(text, self.scope)
        ]

    @cached_property
    def _textbook(self) -> Textbook:
        return Textbook(self.record)

    @cached_property
    def _declared(self) -> DeclaredForm | None:
        return declared_form(self._textbook)

    @cached_property
    def _lines(self) -> list[Line]:
        lines = self._textbook.lines()
        solenoidal = (self.scope.field(vector.name) for vector in self.scope.vectors if vector.is_solenoidal)
        constraints = [sympy.Eq(div(vector), 0, evaluate=False) for vector in solenoidal]
        others = constraints if self.record.statements else self.constraints
        sensors = [condition.equation for condition in self.conditions if not condition.where]
        return lines + [Line(equation, []) for equation in [*others, *sensors]]

    @property
    def written(self) -> list[sympy.Eq]:
        """The equations, constraints and sensors in numbers, as a textbook would write them."""
        return [line.equation for line in self._lines]

    @cached_property
    def conditions(self) -> list[Condition]:
        """The sensors, walls and initial state of a described experiment, with the fitted numbers."""
        return conditions_of(self.record, has_numbers=True)

    @property
    def controls(self) -> tuple[str, ...]:
        """Those on which the law depends."""
        equations = [*self.equations, *(condition.equation for condition in self.conditions)]
        used = {symbol.name for equation in equations for symbol in equation.free_symbols}
        return tuple(name for name in self.scope.controls if name in used)

    @cached_property
    def symbolic(self) -> list[sympy.Eq]:
        """In conservation form, with `symbols` for the fitted numbers. If that is unknown, as `equations`."""
        return [self.record.equation(e.lhs, e.conservation_form or e.rhs) for e in self.record.equations]

    @property
    def symbols(self) -> dict[sympy.Symbol, float]:
        """The fitted value of each symbol of `symbolic`."""
        return self.record.values

    @cached_property
    def conservation_form(self) -> list[sympy.Eq]:
        """The same law as `equations`, with each flux under its derivative, as in diff(u**2, x)/2."""
        return with_values(self.symbolic, self.symbols)

    def draw(self, generator: np.random.Generator | int | None = None) -> list[sympy.Eq] | None:
        """The conservation form, with all numbers and splines drawn from the fitted Gaussian.

        `generator` may be a seed. None if the covariance is not known.
        """
        if self.record.covariance is None:
            return None
        return drawn_law(self.record, self.symbolic, np.random.default_rng(generator))

    @cached_property
    def _digits(self) -> dict[float, int]:
        digits = {abs(parameter.value): parameter.digits for parameter in self.record.parameters.values()}
        lines = [*self._lines, *(self._declared.curves if self._declared else ())]
        for terms in [equation.terms for equation in self.record.equations] + [line.terms for line in lines]:
            digits |= {abs(term.coefficient): term.digits for term in terms}
        if any(name.endswith(".origin") for name in self.record.parameters):
            for size, step in self._sensitive_numbers():
                digits[size] = max(digits.get(size, 0), Uncertain(size, np.inf, step).digits)
        return digits

    def _sensitive_numbers(self) -> Iterator[tuple[float, float]]:
        """Those in a formula about an origin that need more digits, each with the change that matters."""
        share = 10.0 ** (1 - DEFAULT_DIGITS)
        for node in (node for equation in self.equations for node in sympy.preorder_traversal(equation.rhs)):
            if is_about_origin(node):
                number, variable = node.as_coeff_Add()
                low, high = self.record.ranges.get(getattr(variable, "name", ""), (0.0, 1.0))
                yield abs(float(number)), share * (high - low)
            elif node.is_Pow and node.base.is_Float:
                yield abs(float(node.base)), share * abs(float(node.base * sympy.log(abs(node.base))))

    def digits_of(self, size: float) -> int:
        """The significant digits with which a number of this magnitude is printed."""
        return self._digits.get(size, DEFAULT_DIGITS)

    def text(self, symbols: bool = False) -> list[str]:
        """Each equation, and then any walls and initial state, with the digits that the intervals support.

        With `symbols`, a law that was declared with named constants stands as it was written.
        """
        form = self._declared if symbols else None
        lines = [equation.text() for equation in form.equations] if form else []
        lines += [
            to_text(e.equation, self.scope, self.digits_of) for e in (form.curves if form else self._lines)
        ]
        conditions = conditions_of(self.record) if form else self.conditions
        return lines + [c.text(self.scope, self.digits_of) for c in conditions if c.where]

    def latex_lines(self, symbols: bool = True) -> list[str]:
        """The lines of `text` in LaTeX, by default in the form in which they were declared."""
        form = self._declared if symbols else None
        lines = [equation.latex(form.scope) for equation in form.equations] if form else []
        lines += [
            to_latex(e.equation, self.scope, self.digits_of) for e in (form.curves if form else self._lines)
        ]
        conditions = conditions_of(self.record) if form else self.conditions
        return lines + [c.latex(self.scope, self.digits_of) for c in conditions if c.where]

    def latex(self, *, symbols: bool | None = None, uncertainty: bool = False) -> str:
        """LaTeX for math mode, in the form and with the digits that `print` shows.

        `symbols=True` gives names to the constants of any law, and `symbols=False` puts numbers in their
        place. With `uncertainty`, each number has the half-width of its 95% interval and its unit.
        """
        record, form = self.record, self._declared if symbols is not False else None
        walls = [c.latex(self.scope) for c in conditions_of(record) if c.where]
        if form and uncertainty:
            lines = [equation.latex(form.scope) for equation in form.equations] + walls
            lines += with_uncertainties(record, form.curves, self.digits_of, has_law=False)
        elif symbols and not form:
            law, values = self._named_law
            lines = [to_latex(equation, self.scope) for equation in law] + walls
            lines += format_values(record, values) * uncertainty
        elif uncertainty:
            lines = with_uncertainties(record, self._lines, self.digits_of) + walls
        else:
            lines = self.latex_lines(bool(form))
        return align_equations(lines)

    def latex_table(self, *derived: str) -> str:
        """A LaTeX `tabular` of the parameters, and of any formulas in them, with 95% intervals and units."""
        extra = [n.called(n.formula.partition("=")[0].strip()) for n in map(self.derive, derived)]
        return parameter_table(self.record, self._shown_lines, self._constants, self.digits_of, extra)

    @property
    def _shown_lines(self) -> list[Line]:
        return self._declared.curves if self._declared else self._lines

    @cached_property
    def functions(self) -> list[Curve]:
        """Each nonlinear function of one argument, sampled `at` points with its `value`, `low` and `high`."""
        return functions_of(self.record)

    @entry_point("Drawing")
    def plot(self, *args: Any, **options: Any) -> Any:
        """Each nonlinear function with its band, and each map; see `symid.plots.plot_functions`."""
        from symid import plots  # matplotlib takes a second to import

        return plots.plot_functions(self, *args, **options)

    def to_pde(self, boundary: Any = None, controls: Mapping[str, float] | None = None) -> Any:
        """The law as a `pde.PDE` of py-pde. Periodic axes follow the grid; others need a `boundary`."""
        from symid.model.export import as_py_pde

        return as_py_pde(self, self.equations, boundary, controls or {})

    @cached_property
    def screen(self) -> Screen:
        """What `print` shows, before it is laid out in lines."""
        record, text = self.record, self.text(symbols=True)
        count = len(text) - sum(bool(condition.where) for condition in self.conditions)
        numbers = reported_numbers(record, self._shown_lines, self._constants, self.digits_of)
        return Screen(
            record, text[:count], text[count:], numbers, self._declared.dropped if self._declared else []
        )

    @property
    def next_step(self) -> Step:
        """What is most worth doing with this result."""
        return next_step(self.record, lambda: [to_text(e, self.scope) for e in self._named_law[0]])

    def __str__(self) -> str:
        screen, step = self.screen, self.next_step
        result = screen.result(screen.height - FEWEST_REMARKS)
        remarks = describe_prediction(self.record), f"{step.purpose}: {step.in_python}"
        return "\n".join([*result, *screen.remarks(*remarks, screen.height - len(result))])

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.latex()} \qquad \text{{({self.status})}}$"

    def _repr_markdown_(self) -> str:
        details = str(self).split("\n", 0 if self.status == "none" else len(self.screen.law))[-1]
        law = f"$${self.latex()}$$\n\n" * (self.status != "none")
        return f"{law}**{self.status}**\n\n<pre style='white-space: pre-wrap'>{html.escape(details)}</pre>"

    def settings(self, options: dict[str, Any]) -> dict[str, Any]:
        """What a simulation takes from the fit, unless these options say otherwise."""
        record = self.record
        used = {call.name for equation in self.equations for call in equation.atoms(AppliedUndef)}
        ranges = {field: tuple(ends) for field, ends in record.ranges.items() if field in used}
        defaults = {
            "periodic": record.periodic,
            "wraps": record.wrapping,
            "accuracy": record.accuracy,
            "ranges": ranges,
        }
        return defaults | options

    @entry_point("Simulating")
    def simulate(
        self,
        initial: Any = None,
        t: ArrayLike | None = None,
        controls: Mapping[str, float] | None = None,
        **options: Any,
    ) -> xr.Dataset:
        """The fields at the times `t`, from one frame or several, with the options of `simulate`.

        `controls` has their values, as in {"P": 1.4}. By default they are the scalars of `initial`.
        A random force is drawn from `seed`. `members=8` gives an ensemble, and `forces={}` a run without it.
        A described experiment starts from its own state by default, and takes `domain=` and `places=` too.
        """
        # A fit need not wait for scipy's integrators.
        from symid.model.experiment_running import simulated_experiment
        from symid.model.experiment_setup import is_experiment
        from symid.model.running import simulated

        if (
            is_experiment(self.record, options)
            or isinstance(initial, str | Real | Mapping)
            and not isinstance(initial, xr.Dataset)
        ):
            return simulated_experiment(self, initial, t, controls or {}, options)
        if t is None:
            raise InputError("A simulation needs its output times, as in t=[0, 0.5, 1].")
        return simulated(self, initial, t, controls or {}, options)

    @entry_point("Finding the pressure")
    def pressure(self, data: Any, **reading: Any) -> xr.DataArray:
        """The pressure over the density that a flow's law needs for this record, with mean zero in each
        frame.

        It is NaN near edges and holes. `reading` is `periodic`, and as for `load`.
        """
        from symid.model.running import recovered

        return next(iter(recovered(self, data, "pressure", reading).values()))

    @entry_point("Finding the force")
    def force(self, data: Any, **reading: Any) -> xr.Dataset:
        """The components of the steady force that the law needs for this record, less any gradient."""
        from symid.model.running import recovered

        return recovered(self, data, "force", reading)

    def region(self, data: Any, **reading: Any) -> xr.DataArray:
        """Whether each sample of one run lies in the part to which the law applies.

        That is the region that was declared. One that was found is found anew in this record.
        """
        from symid.model.leftovers import region_in

        return region_in(self.record, data, reading)

    @entry_point("Finding the source")
    def source(self, data: Any, **reading: Any) -> xr.Dataset:
        """For each field, its rate less the law's terms, as in `u`, with its standard deviation in `u_std`.

        A free source of the law counts as left over. It is NaN at the edges, and outside the region.
        """
        from symid.model.leftovers import source_in

        return source_in(self, data, reading)

    @cached_property
    def maps(self) -> xr.Dataset:
        """Each fitted function of space or time, with its deviation as in `D_std`."""
        return maps_of(self.record, self.symbolic)

    @entry_point("Re-simulating")
    def validate(self, data: Any, **options: Any) -> "Validation":
        """Re-simulate one run and compare. `span=(start, end)` limits that to held-out frames.

        `data` may be an `Experiment` or one of its `runs`. The other options are those of `validate`, and
        of `load`. Of a run that is too sparse to start from, or lacks a field, held-out samples are
        predicted instead.
        """
        from symid.data import as_dataset
        from symid.data.options import Reading
        from symid.model.checking import validated
        from symid.model.experiment_checking import validated_experiment
        from symid.model.experiment_setup import is_experiment

        if keys := options.keys() & Reading.__annotations__.keys() - {"at"}:
            data = as_dataset(data, **{key: options.pop(key) for key in keys})
        return (validated_experiment if is_experiment(self.record, options) else validated)(
            self, data, options
        )

    def refine(self, data: Any, **options: Any) -> "Model":
        """The same terms, fitted to the samples themselves, which comes near the statistical limit.

        The options are `periodic`, `boundary` and those for reading, as for `fit`.
        """
        import symid

        return symid.refine(self, data, **options)

    @property
    def reconstructions(self) -> list[xr.Dataset]:
        """For each run, the latent fields with their standard deviations, as in `u` and `u_std`."""
        if not (fitted := self.refit or self.proposal) or not (fields := fitted.reconstructions):
            raise InputError("This model has no latent field. model.refine(data) fits one.")
        return [with_units_of(run, self.record.stated_units) for run in fields]


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `--save` wrote, in this or any earlier release."""
    plain = storage.read_json(path)
    try:
        return Model.from_dict(plain)
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None
