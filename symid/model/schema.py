"""A model as typed, plain data. These structures are the JSON of format 2; docs/results.md has each key."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import sympy
from msgspec import Meta, Struct
from scipy.interpolate import NdBSpline

from symid.errors import InputError
from symid.evidence.force import RandomForce
from symid.evidence.problem import SourceName
from symid.inference.verdict import STATUSES, Check, Status, failed_codes
from symid.instrument.effect import EffectRecord, Finite, Interval
from symid.observation.regions.masks import Region
from symid.printable import percent
from symid.simulation.history import Hold
from symid.symbolic.curves import MAX_CURVE_ARGUMENTS, SplineFunction, spline_function
from symid.symbolic.geometry import Geometry, Kind
from symid.symbolic.left_side import solved
from symid.symbolic.parser import parse_expression, parse_written
from symid.symbolic.scope import Scope, Vector

FORMAT = 2
REMEDY = "Fit it again, or restore the file."
# The most significant digits that a double has.
ALL_DIGITS = 17
# Fits use cubics; a much higher degree in a file means that it is damaged.
MAX_SPLINE_DEGREE = 9

Digits = Annotated[int, Meta(ge=1, le=ALL_DIGITS)]


class Coefficient(Struct, frozen=True, omit_defaults=True):
    """A summand of an expanded right side. `digits` are the significant ones that are printed."""

    term: str
    coefficient: Finite
    interval: Interval
    digits: Digits
    units: str | None = None

    def called(self, name: str) -> "Parameter":
        return Parameter(name, self.coefficient, self.interval, self.digits, self.units)


class Parameter(Struct, frozen=True, omit_defaults=True):
    """An unknown under its name in the ansatz or in a closed form."""

    name: str
    value: Finite
    interval: Interval
    digits: Digits
    units: str | None = None


class Bound(Struct, frozen=True):
    """A term that was left out: the largest size of its `coefficient` that the data allows, at 95%, and its
    `share` of the left side then. Both are None if the law's own terms can imitate it.
    """

    term: str
    coefficient: Finite | None
    share: Finite | None

    @staticmethod
    def of(term: str, sizes: Iterable[float]) -> "Bound":
        return Bound(term, *(float(size) if np.isfinite(size) else None for size in sizes))


class FreeSymbol(Struct, frozen=True):
    """A symbol of the conservation form. `name` is that of the same number in the covariance."""

    symbol: str
    name: str
    value: Finite


class Alternative(Struct, frozen=True):
    kind: str
    form: str
    misfit: Finite
    complexity: Finite
    score: Finite


class Curve(Struct, frozen=True, omit_defaults=True):
    """A curve of one argument, sampled with its 95% band over the range that the data supports.

    `form` is its closed form in numbers, and `formula` the same in the symbols of the conservation form.
    """

    name: str
    argument: str
    term: str
    kind: str
    form: str | None
    support: Interval
    at: list[Finite]
    value: list[Finite]
    low: list[Finite]
    high: list[Finite]
    alternatives: list[Alternative]
    units: str | None = None
    argument_units: str | None = None
    formula: str | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.at) == len(self.value) == len(self.low) == len(self.high):
            raise ValueError(f"the samples of {self.name} do not match")


class Equation(Struct, frozen=True, kw_only=True):
    """`rhs` is expanded and numeric. `conservation_form` is the same law in `symbols`, with whole fluxes."""

    lhs: str
    rhs: str
    conservation_form: str | None
    symbols: list[FreeSymbol]
    psi: Finite
    status: Status
    reason: str
    unexplained: Finite
    terms: list[Coefficient]
    curves: list[Curve]
    parameters: list[Parameter]
    dropped: list[str]
    bounds: list[Bound]
    rivals: list[str]
    probabilities: list[Finite]
    missing: list[str]
    checksum: str | None
    random_force: RandomForce | None = None
    checks: list[Check] = []

    def __post_init__(self) -> None:
        if any(check.status not in STATUSES or not 0 <= (check.p_value or 0) <= 1 for check in self.checks):
            raise ValueError("a check needs a known status, and a p-value from 0 to 1")


class Covariance(Struct, frozen=True):
    names: list[str]
    matrix: list[list[Finite]]

    def __post_init__(self) -> None:
        if {len(self.matrix), len(set(self.names)), *map(len, self.matrix)} != {len(self.names)}:
            raise ValueError("the matrix needs one row and one column for each name")

    @staticmethod
    def propagated(gradients: Mapping[str, np.ndarray], covariance: np.ndarray) -> "Covariance":
        """That of named functions of some parameters, by the delta method."""
        rows = np.reshape(list(gradients.values()), (len(gradients), len(covariance)))
        matrix = rows @ covariance @ rows.T
        return Covariance(list(gradients), ((matrix + matrix.T) / 2).tolist())

    def of(self, names: list[str]) -> np.ndarray:
        """The block of these names."""
        places = [self.names.index(name) for name in names]
        return np.reshape(self.matrix, (len(self.names),) * 2)[np.ix_(places, places)]


class StoredSpline(Struct, frozen=True):
    """A tensor-product B-spline. Its coefficients have one level of nesting for each argument."""

    knots: Annotated[list[list[Finite]], Meta(min_length=1, max_length=MAX_CURVE_ARGUMENTS)]
    degrees: list[Annotated[int, Meta(ge=0, le=MAX_SPLINE_DEGREE)]]
    coefficients: list[Finite | list[Finite]]

    def __post_init__(self) -> None:
        sizes = tuple(len(knots) - degree - 1 for knots, degree in zip(self.knots, self.degrees, strict=True))
        if np.shape(self.coefficients) != sizes:  # type: ignore[arg-type]
            raise ValueError("its coefficients do not match its knots")
        self.spline()

    @staticmethod
    def of(spline: NdBSpline) -> "StoredSpline":
        return StoredSpline(
            [knots.tolist() for knots in spline.t], list(map(int, spline.k)), spline.c.tolist()
        )

    def spline(self) -> NdBSpline:
        return NdBSpline(tuple(map(np.array, self.knots)), np.array(self.coefficients), tuple(self.degrees))


class AxisRecord(Struct, frozen=True):
    """`units` is empty if the data stated none, and `step` None if the points were uneven."""

    units: str
    step: Finite | None


class WallRecord(Struct, frozen=True):
    """A constant condition, as in `Wall`, at the end of an axis whose outermost sample lay at `place`."""

    kind: Literal["dirichlet", "neumann", "data"]
    value: Finite
    offset: Finite | None
    place: Finite

    def __post_init__(self) -> None:
        if self.offset not in (None, 0, 0.5):
            raise ValueError("a wall's offset is 0 or 0.5")

    @staticmethod
    def of(wall: Any, place: float) -> "WallRecord":
        return WallRecord(wall.kind, float(wall.value), wall.offset, place)


class VectorRecord(Struct, frozen=True):
    """The field along each axis, with -1 among the `signs` where it is counted against that axis.

    `pressure` and `force` name what acts on the vector but was not measured, or are empty.
    """

    components: list[str]
    signs: list[Literal[-1, 1]]
    solenoidal: bool
    pressure: str
    force: str

    @staticmethod
    def of(vector: Vector) -> "VectorRecord":
        signs: Any = list(vector.signs)
        return VectorRecord(
            list(vector.components), signs, vector.is_solenoidal, vector.pressure, vector.force
        )

    def named(self, name: str) -> Vector:
        return Vector(
            name, tuple(self.components), tuple(self.signs), self.solenoidal, self.pressure, self.force
        )


class Statement(Struct, frozen=True):
    """An equation as people write it, with ∇. It is the same law as the expanded ones of its `fields`."""

    lhs: str
    rhs: str
    fields: list[str]
    terms: list[Coefficient]


class SetupRecord(Struct, frozen=True):
    """A described experiment, in ansatz text.

    Attributes:
        domain: The ends of each space axis. None stands for an infinite one.
        sampled: The range of each axis that was measured, or else that in which something happens.
        boundary: By axis and field, the two walls: equations, "data" or "none". Other axes are periodic.
        initial: The state of each field at the time `start`. Without one it comes from the first frame.
        sensors: What each measured variable is, if it is not a field itself.
        values: Of the fitted constants.
        arrays: The splines that stand for declared arrays and functions.
        variables: The fields that were in the data, inputs included.
        at: The one value of each axis along which the data had no more.
    """

    domain: dict[str, Annotated[list[Finite | None], Meta(min_length=2, max_length=2)]]
    sampled: dict[str, Interval]
    boundary: dict[str, dict[str, Annotated[list[str], Meta(min_length=2, max_length=2)]]]
    initial: dict[str, str]
    start: Finite
    sensors: dict[str, str]
    values: dict[str, Finite]
    arrays: dict[str, StoredSpline]
    variables: list[str]
    at: dict[str, Finite]


class Provenance(Struct, frozen=True, kw_only=True):
    """What a model remembers of its experiment.

    Attributes:
        periodic: The axes that were declared periodic.
        wrapping: The axes along which every run was periodic, by declaration or as seen in the data.
        units: Of each field that stated any.
        controls: For each run, the numbers that were stored beside its fields.
        evidence: Whether the weak form, a latent field or the increments were fitted.
        measured: With a latent field, the weight of each field in each measured variable.
        constraints: What holds beside the equations, as in "u_x + v_y = 0".
        radians: Whether the angles of a curved `geometry` are in radians, rather than in degrees.
        ansatz: The equations that were declared, with the constants that were `fixed` or given `limits`.
        walls: By axis and field, the constant conditions that were declared at the two ends.
        experiment: Its initial state, domain, walls and sensors, if those were described.
        scale: The number of samples in a bin along each axis.
        hidden: The fields that were not measured on their own.
        hold: How an input runs between its samples.
        region: The part of the record that was fitted.
        decisions: What the search tried and what it took, in order.
    """

    fields: list[str]
    axes: list[str]
    periodic: list[str]
    wrapping: list[str]
    grid: dict[str, AxisRecord]
    units: dict[str, str]
    controls: list[dict[str, Finite]]
    accuracy: dict[str, int]
    noise: dict[str, Finite]
    ranges: dict[str, Interval]
    notes: list[str]
    evidence: SourceName = "weak"
    measured: dict[str, dict[str, Finite]] = {}
    instrument: list[EffectRecord] = []
    vectors: dict[str, VectorRecord] = {}
    constraints: list[str] = []
    geometry: Kind = "cartesian"
    radians: bool = False
    ansatz: list[str] = []
    fixed: dict[str, Finite] = {}
    limits: dict[str, Annotated[list[Finite | None], Meta(min_length=2, max_length=2)]] = {}
    walls: dict[str, dict[str, Annotated[list[WallRecord], Meta(min_length=2, max_length=2)]]] = {}
    decisions: list[str] = []
    experiment: SetupRecord | None = None
    scale: dict[str, Annotated[int, Meta(ge=1)]] = {}
    hidden: list[str] = []
    hold: Hold = "smooth"
    region: Region = Region(1.0, "")

    @property
    def has_force(self) -> bool:
        """Whether the law was fitted as one under a random force."""
        return self.evidence in ("increments", "steps")

    @property
    def stated_units(self) -> dict[str, str]:
        """Of the axes and the fields."""
        return {axis: stored.units for axis, stored in self.grid.items()} | self.units

    @property
    def scope(self) -> Scope:
        """Of what was measured."""
        vectors = tuple(vector.named(name) for name, vector in self.vectors.items())
        controls = tuple(sorted({name for run in self.controls for name in run if name.isidentifier()}))
        return Scope(
            tuple(self.fields), tuple(self.axes), vectors, Geometry(self.geometry, self.radians), controls
        )

    def __post_init__(self) -> None:
        for vector in self.vectors.values():
            if not (
                set(vector.components) <= set(self.fields)
                and len(vector.components) == len(vector.signs) == len(self.axes)
            ):
                raise ValueError("a vector needs one of its fields, and a sign, for each axis")
        names = [*self.scope.with_eliminated.names, *self.axes, "t"]
        if not (self.fields and all(map(str.isidentifier, names)) and len(set(names)) == len(names)):
            raise ValueError("its fields and axes need distinct, plain names")
        if not {*self.periodic, *self.wrapping, *self.accuracy, *self.walls} <= set(self.axes):
            raise ValueError("periodic, wrapping, accuracy and walls may only name its axes")
        if not all(by_field and by_field.keys() <= set(self.fields) for by_field in self.walls.values()):
            raise ValueError("the walls of an axis must be those of its fields")
        setup = self.experiment
        if setup and not (set(setup.boundary) <= set(setup.domain) == set(setup.sampled) == set(self.axes)):
            raise ValueError("its experiment needs a domain along each axis")
        widths = [pair for effect in self.instrument for pair in effect.widths.items()]
        if not all(axis in ("t", *self.axes) and width >= 0 for axis, width in widths):
            raise ValueError("the widths of its instrument must lie along its axes, and not be negative")
        if not all(
            weights and weights.keys() <= set(self.fields) and all(weights.values())
            for weights in self.measured.values()
        ):
            raise ValueError("what was measured must be made of its fields")


class Forecast(Struct, frozen=True):
    """The status and the relative errors of a re-simulation, as `Validation` has them."""

    status: str
    error: Finite | None
    noise_floor: Finite | None
    persistence: Finite | None

    @staticmethod
    def of(validation: Any) -> "Forecast":
        return msgspec.convert(validation.to_dict(), Forecast, strict=False)

    def __str__(self) -> str:
        outcome = f"Re-simulation {'is ' * (self.status == 'inconclusive')}{self.status}"
        if self.error is None or self.status == "diverged":
            return f"{outcome}."
        error, floor, still = (percent(n or 0) for n in (self.error, self.noise_floor, self.persistence))
        return f"{outcome}: the error is {error} (noise alone: {floor}; assuming no change: {still})."


class ModelRecord(Provenance, frozen=True, kw_only=True, dict=True):
    """All that is saved of a model. It reads its own texts, and has a dict to keep what it has read."""

    format: int = FORMAT
    status: Status
    reason: str
    equations: Annotated[list[Equation], Meta(min_length=1)]
    covariance: Covariance | None
    splines: dict[str, StoredSpline]
    statements: list[Statement] = []
    # The standard deviation of each unknown function of space or time that was fitted on cells.
    deviations: dict[str, StoredSpline] = {}
    # The worst of the re-simulations that the verdict took, if it took any.
    forecast: Forecast | None = None

    @property
    def failed_checks(self) -> set[str]:
        """The codes of the checks that any equation has failed."""
        return failed_codes(check for equation in self.equations for check in equation.checks)

    @cached_property
    def law_scope(self) -> Scope:
        """That in which the law is written, with any pressure and steady force."""
        return self.scope.with_eliminated

    @cached_property
    def curves(self) -> dict[str, type[SplineFunction]]:
        return {name: spline_function(name, stored.spline()) for name, stored in self.splines.items()}

    def parse(self, text: str) -> sympy.Expr:
        """Read ansatz text in this model's fields and curves."""
        return parse_expression(text, self.law_scope, self.curves)

    def parse_written(self, text: str) -> sympy.Expr:
        """As `parse`, but the vector calculus stays as it is written."""
        return parse_written(text, self.law_scope, self.curves)

    def equation(self, lhs: str, rhs: str) -> sympy.Eq:
        return sympy.Eq(self.parse(lhs), self.parse(rhs), evaluate=False)

    @cached_property
    def declared(self) -> tuple[list[sympy.Eq], Scope]:
        """The ansatz, solved for its rates, and its scope, which has the measured sums of fields too."""
        scope = self.law_scope.with_fields(tuple(dict.fromkeys([*self.law_scope.fields, *self.measured])))
        sides = [[parse_written(side, scope) for side in text.split(" = ", 1)] for text in self.ansatz]
        return [solved(sympy.Eq(*pair, evaluate=False), scope) for pair in sides], scope

    @property
    def parameters(self) -> dict[str, Parameter]:
        """Those of all equations, by name."""
        return {parameter.name: parameter for e in self.equations for parameter in e.parameters}

    @property
    def symbols(self) -> dict[sympy.Symbol, FreeSymbol]:
        """Those of all conservation forms."""
        return {sympy.Symbol(free.symbol): free for e in self.equations for free in e.symbols}

    @property
    def values(self) -> dict[sympy.Symbol, float]:
        """The fitted value of each of the `symbols`."""
        return {symbol: free.value for symbol, free in self.symbols.items()}

    @property
    def unexplained(self) -> float:
        """The largest share of the change that an equation leaves beyond the noise."""
        return max(equation.unexplained for equation in self.equations)

    @property
    def is_of_tracks(self) -> bool:
        """Whether it was fitted to the steps of particles. Its grid then serves only for pictures."""
        return self.evidence == "steps" and bool(self.axes)

    @property
    def remarks(self) -> list[str]:
        """The region, what the instrument did, and the other notes."""
        return [*filter(None, [self.region.text]), *(effect.text for effect in self.instrument), *self.notes]


def band(at: np.ndarray, value: np.ndarray, half_width: np.ndarray) -> dict[str, Any]:
    """The keywords of a `Curve` that hold its samples."""
    samples = {"support": at[[0, -1]], "at": at, "value": value}
    samples |= {"low": value - half_width, "high": value + half_width}
    return {key: numbers.tolist() for key, numbers in samples.items()}


def label(name: str, lhs: str, equations: int) -> str:
    """A term's key among the intervals and in the covariance. In a system it starts with the left side."""
    return f"{lhs}: {name}" if equations > 1 else name


def coefficient_names(spline: str, count: int) -> list[str]:
    """The keys, in the covariance, of a spline's coefficients in row-major order."""
    return [f"{spline}[{index}]" for index in range(count)]


def to_builtins(record: ModelRecord, parameters: list[Parameter]) -> dict[str, Any]:
    """Plain lists and dicts, with the result and all its `parameters` ahead of its provenance."""
    plain, listed = msgspec.to_builtins([record, parameters], enc_hook=float)  # for numpy's floats
    plain["parameters"] = listed
    return {key: plain[key] for key in ("format", "status", "reason", "parameters", "equations")} | plain


def from_builtins(plain: Any) -> ModelRecord:
    """Keys that the format does not know, such as those that the command line adds, are passed over."""
    try:
        return msgspec.convert(plain, ModelRecord)
    except msgspec.ValidationError as error:
        raise InputError(f"The model is damaged: {error}. {REMEDY}") from None
