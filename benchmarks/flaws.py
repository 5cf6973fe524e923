"""The plain families as a laboratory would record them: each record has one or two flaws of random size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import sympy
import xarray as xr
from problems import FAMILIES
from scipy import ndimage
from scipy.signal import lfilter

from symid import Model, systems
from symid.simulation import simulate
from symid.symbolic.curves import SplineFunction
from symid.symbolic.numeric import value_of
from symid.symbolic.parser import parse_equations
from symid.symbolic.printing import to_text
from symid.symbolic.scope import Scope
from symid.systems.scoring import Score, score

Random = np.random.Generator

NOISE_RANGE = (0.003, 0.1)
# These three also come in two dimensions, for the flaw that needs a second axis.
PLANAR = {"heat": systems.heat, "fisher": systems.fisher, "allen_cahn": systems.allen_cahn}
NO_FLAW = "none"
# A free source is right if its root-mean-square error is under this share of the true one.
SOURCE_TOLERANCE = 0.15


@dataclass(frozen=True)
class Record:
    """The data obeys `truth` once each field's `offsets` is subtracted. `inputs` get no equation.

    Any `source` is a further summand of the first equation. A hidden field is called v, or else w.
    """

    family: str
    data: xr.Dataset
    truth: str
    flaws: tuple[str, ...] = ()
    noise: float = 0.0
    offsets: dict[str, float] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    source: str = ""


Flaw = Callable[[Record, Random], Record]


def _size(random: Random, low: float, high: float) -> float:
    """Even in its logarithm."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _of_values(change: Callable[[np.ndarray, Random], np.ndarray]) -> Flaw:
    """A flaw of one instrument, so it has the same size in every field."""

    def flaw(record: Record, random: Random) -> Record:
        seed = random.integers(2**31)
        values = {
            name: change(field.values, np.random.default_rng(seed)) for name, field in record.data.items()
        }
        return replace(record, data=record.data.copy(data=values))

    return flaw


def _space(record: Record) -> list[str]:
    return [str(axis) for axis in record.data.u.dims[1:]]


def _resolved(record: Record, extra: str, equation: str = "", **start: xr.DataArray) -> Record:
    """Solved again from the first frame, with one more term in the first equation, and one more equation."""
    first, *others = record.truth.split("; ")
    truth, data = "; ".join([f"{first} + {extra}", *others]), record.data
    scope = Scope((*map(str, data.data_vars), *start), tuple(_space(record)))
    equations = parse_equations(f"{truth}; {equation}".replace("=", f"= {record.source or 0} +", 1), scope)
    run = simulate(equations, data.isel(t=0).assign(start), data.t, periodic=scope.space, tolerance=1e-7)
    return replace(record, data=run[list(data.data_vars)], truth=truth)


def _rate(record: Record) -> float:
    """The size of the left side."""
    change = record.data.u.differentiate("t")
    return float(abs(change.differentiate("t") if record.truth.startswith("u_tt") else change).mean())


def _unknown_source(record: Record, random: Random) -> Record:
    x, duration = record.data.x.values, float(record.data.t[-1])
    wave, pace = 2 * np.pi * int(random.integers(1, 4)) / (len(x) * x[1]), random.uniform(1, 4) / duration
    shape = random.choice([f"exp(-{pace}*t)", f"sin({wave}*x)", f"sin({wave}*x)*cos({3 * pace}*t)"])
    source = f"{_size(random, 0.03, 0.5) * _rate(record)}*{shape}"
    return replace(_resolved(record, source), truth=record.truth, source=source)


def _hidden_species(record: Record, random: Random) -> Record:
    """It follows u with a lag of a tenth to a half of the record, and damps it."""
    u, relaxation = record.data.u, random.uniform(2, 10) / float(record.data.t[-1])
    step = relaxation * float(u.t[1])
    hidden = lfilter([step], [1, step - 1], u.values, axis=0)
    coupling = _size(random, 0.03, 0.3) * _rate(record) / float(np.abs(hidden).mean())
    name = "w" if "v" in record.data else "v"
    law = f"{name}_t = {coupling * relaxation}*u - {relaxation}*{name}"
    resolved = _resolved(record, f"-{name}", law, **{name: 0 * u.isel(t=0)})
    return replace(resolved, truth=f"{resolved.truth}; {law}")


def _anisotropy(record: Record, random: Random) -> Record:
    """Pixels that are not quite square."""
    name = record.family if record.family in PLANAR else str(random.choice(list(PLANAR)))
    diffusivity, aspect = round(random.uniform(0.15, 0.3), 3), 1 + _size(random, 0.005, 0.1)
    data = PLANAR[name](
        diffusivity=diffusivity, dimensions=2, points=56, frames=41, seed=int(random.integers(999))
    )
    truth = data.attrs["equation"].replace(f"{diffusivity}*u_yy", f"{diffusivity * aspect**2}*u_yy")
    return Record(name, data.assign_coords(y=aspect * data.y), truth)


def _blur(values: np.ndarray, random: Random) -> np.ndarray:
    return ndimage.gaussian_filter(values, [0] + [_size(random, 0.5, 3)] * (values.ndim - 1), mode="wrap")


def _binning(record: Record, random: Random) -> Record:
    factors = dict.fromkeys(_space(record), int(random.integers(2, 5)))
    return replace(record, data=record.data.coarsen(factors, boundary="trim").mean())


def _exposure(record: Record, random: Random) -> Record:
    return replace(record, data=record.data.coarsen(t=int(random.integers(2, 6)), boundary="trim").mean())


def _thinned(record: Record, counts: dict[str, int]) -> Record:
    strides = {
        axis: slice(None, None, max(record.data.sizes[axis] // count, 1)) for axis, count in counts.items()
    }
    return replace(record, data=record.data.isel(strides))


def _coarse_space(record: Record, random: Random) -> Record:
    return _thinned(record, dict.fromkeys(_space(record), round(_size(random, 12, 64))))


def _coarse_time(record: Record, random: Random) -> Record:
    return _thinned(record, {"t": round(_size(random, 5, 30))})


def _probes(record: Record, random: Random) -> Record:
    return _thinned(record, {"x": round(_size(random, 24, 90))})


def _probe_positions(record: Record, random: Random) -> Record:
    probes = _probes(record, random).data.x
    true = probes + _size(random, 0.02, 0.15) * float(probes[1] - probes[0]) * random.normal(size=probes.size)
    data = record.data.interp(x=true.values, method="cubic", kwargs={"fill_value": "extrapolate"})
    return replace(record, data=data.assign_coords(x=probes))


def _on_probes(change: Callable[[np.ndarray, Random], np.ndarray]) -> Flaw:
    return lambda record, random: _of_values(change)(_probes(record, random), random)


def _fixed_pattern(values: np.ndarray, random: Random) -> np.ndarray:
    return values + _size(random, 0.003, 0.05) * values.std() * random.normal(size=values.shape[1:])


def _gains(values: np.ndarray, random: Random) -> np.ndarray:
    return values * (1 + _size(random, 0.003, 0.03) * random.normal(size=values.shape[1:]))


def _flicker(values: np.ndarray, random: Random) -> np.ndarray:
    return (values.T * (1 + _size(random, 0.002, 0.02) * random.normal(size=len(values)))).T


def _counts(values: np.ndarray, random: Random) -> np.ndarray:
    if np.iscomplexobj(values):
        return _counts(values.real, random) + 1j * _counts(values.imag, random)
    count = np.ptp(values) / _size(random, 50, 5000)
    return values.min() + count * random.poisson((values - values.min()) / count)


def _pause(record: Record, random: Random) -> Record:
    frames = record.data.sizes["t"]
    first, length = round(frames * random.uniform(0.2, 0.35)), round(frames * random.uniform(0.15, 0.45))
    return replace(record, data=record.data.drop_isel(t=range(first, first + length)))


def _white_noise(record: Record, random: Random) -> Record:
    level = _size(random, *NOISE_RANGE)
    return replace(
        record, data=systems.add_noise(record.data, level, seed=int(random.integers(2**31))), noise=level
    )


def _derived_field(record: Record, random: Random) -> Record:
    u = record.data.u
    derived = u.differentiate("x") if random.random() < 0.7 else u * u.conj()
    return replace(record, data=record.data.assign(w=derived), inputs=("w",) * int(random.integers(2)))


def _offset(record: Record, random: Random) -> Record:
    offsets = {str(name): _size(random, 1, 1e6) * float(field.std()) for name, field in record.data.items()}
    data = record.data.copy(
        data={name: field.values + offsets[str(name)] for name, field in record.data.items()}
    )
    return replace(record, data=data, offsets=offsets)


# In the order in which they act: the system, the optics, the sampling, the detector, and the analysis.
STAGES: dict[str, Flaw] = {
    "weak anisotropy": _anisotropy,
    "unknown source": _unknown_source,
    "hidden species": _hidden_species,
    "blur": _of_values(_blur),
    "binning": _binning,
    "exposure": _exposure,
    "probe positions": _probe_positions,
    "probe offsets": _on_probes(_fixed_pattern),
    "probe gains": _on_probes(_gains),
    "coarse space": _coarse_space,
    "coarse time": _coarse_time,
    "pause": _pause,
    "fixed pattern": _of_values(_fixed_pattern),
    "flicker": _of_values(_flicker),
    "counting noise": _of_values(_counts),
    NO_FLAW: _white_noise,
    "derived field": _derived_field,
    "offset": _offset,
}
FLAWS = [name for name in STAGES if name != NO_FLAW]


def flawed_records(family: str, turn: int) -> Iterator[Record]:
    """One record for each flaw, half of them with a second one, and three with white noise alone."""
    for index, first in enumerate([*FLAWS, *[NO_FLAW] * 3]):
        random = np.random.default_rng([turn, index, *family.encode()])
        flaws = {first} - {NO_FLAW}
        if flaws and random.random() < 0.5:
            flaws.add(str(random.choice(FLAWS[1:])))
        clean = FAMILIES[family](
            lambda low, high, generator=random: round(generator.uniform(low, high), 3),
            int(random.integers(999)),
        )
        record = Record(family, clean, clean.attrs["equation"])
        for name in (name for name in STAGES if name in flaws or name == NO_FLAW):
            record = STAGES[name](record, random)
        yield replace(record, flaws=tuple(name for name in FLAWS if name in flaws))


def scored(record: Record, model: Model) -> Score:
    """A source counts if the summands that hold no field are close to it."""
    plain, first = model.to_dict(), model.equations[0]
    fields = list(map(model.scope.field, model.scope.fields))
    free = [summand for summand in sympy.Add.make_args(first.rhs) if not summand.has(*fields)]
    if any(call.has(*fields) for equation in model.equations for call in equation.atoms(SplineFunction)):
        return Score(False, 1.0, [])
    if record.source:
        level = model.parse(record.truth.split("; ")[0].partition("=")[2]).as_coeff_Add()[0]
        free.append(-level)
        places = dict(
            zip(sympy.symbols("t x"), np.ix_(record.data.t.values, record.data.x.values), strict=True)
        )
        true, fitted = (
            value_of(e, places) + 0 * sum(places.values())
            for e in (model.parse(record.source), sympy.Add(*free))
        )
        if record.offsets or not np.linalg.norm(fitted - true) < SOURCE_TOLERANCE * np.linalg.norm(true):
            return Score(False, 1.0, [])
        equation = plain["equations"][0]
        equation["rhs"] = to_text(first.rhs - sympy.Add(*free), model.scope)
        equation["terms"] = [term for term in equation["terms"] if model.parse(term["term"]).has(*fields)]
    elif model.curves:
        return Score(False, 1.0, [])
    if len(model.record.hidden) != ("hidden species" in record.flaws):
        return Score(False, 1.0, [])
    return score(plain, record.truth, record.offsets)
