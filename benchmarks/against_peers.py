"""Speed beside other tools, on the same data and one thread, in CPU seconds."""

from collections.abc import Iterator
from statistics import geometric_mean, median

import numpy as np
import peers
import xarray as xr
from apart import discover_apart
from measuring import Settings, Unavailable, timed
from scipy import sparse
from scipy.integrate import solve_ivp

import symid
from symid import systems
from symid.simulation import simulate
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope
from symid.systems.box import Box
from symid.systems.integrators import advance, etdrk4

NOISE = 0.2
PUBLIC_LAWS = {
    "burgers": {"u*u_x": -1.0, "u_xx": 0.1},
    "kdv": {"u*u_x": -6.0, "u_xxx": -1.0},
    "kuramoto_sivishinky": {"u*u_x": -1.0, "u_xx": -1.0, "u_xxxx": -1.0},
}

ADDITIVE_ROWS, ADDITIVE_COLUMNS, ADDITIVE_NOISE = 100_000, 18, 0.5

# The paper's Swift-Hohenberg case, run for this long.
GROWTH, DURATION = 0.1, 20.0
# BDF's default tolerance is too loose to follow a pattern.
BDF_TOLERANCE = 1e-6
# symid is timed at the first of these at which it is as accurate as BDF.
TOLERANCES = 10.0 ** -np.arange(3, 11)
# The reference is of fourth order, and at this step far more accurate than either contestant.
REFERENCE_STEP = 0.004


def discovery(settings: Settings) -> Iterator[str]:
    """discover with no ansatz at 20% noise, against weak-form PySINDy. Target: 25 times faster."""
    peers.import_pysindy()
    first_ratios, warm_ratios = [], []
    for name, truth in PUBLIC_LAWS.items():
        if not settings.data or not (path := settings.data / f"{name}.mat").is_file():
            raise Unavailable(f"{name}.mat was not found: name its folder with --data or SYMID_DATA")
        data = systems.add_noise(symid.load(path), NOISE)
        ours = discover_apart(data, calls=1 + settings.repeats)
        first, warm = ours.cpu[0], median(ours.cpu[1:])
        windows = peers.WINDOWS_BY_FILE.get(name, peers.WINDOWS)
        runs = [timed(peers.pysindy_fit, data, windows=windows) for _ in range(settings.repeats)]
        theirs = median(seconds for seconds, _ in runs)
        first_ratios.append(theirs / first)
        warm_ratios.append(theirs / warm)
        yield f"{name}: symid {first:.3f} s first call, {warm:.3f} s warm; {peers.judged(ours.terms, truth)}"
        yield f"{name}: PySINDy {theirs:.3f} s at a fixed threshold; {peers.judged(runs[0][1], truth)}"
    yield f"times faster, first call in a new process (geometric mean): {geometric_mean(first_ratios):.1f}"
    yield f"times faster, warm median (geometric mean): {geometric_mean(warm_ratios):.1f}"


def _additive_problem() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """y, X and the noiseless y. As in the paper, the predictors correlate and twelve play no part.

    The six others are distorted Gaussians, and y is a sum of the undistorted ones. The optimal Phi0 is then
    a straight line, so bam, which cannot transform y, aims at the same curves as ACE.
    """
    generator = np.random.default_rng(0)
    X = (
        generator.normal(size=(ADDITIVE_ROWS, ADDITIVE_COLUMNS))
        + generator.normal(size=(ADDITIVE_ROWS, 1)) / 2
    )
    truth = X[:, :6] @ [1.0, -1.0, 0.5, 1.0, -0.5, 1.0]
    a, b, c, d, e = X.T[:5]
    X[:, :5] = np.column_stack(
        [np.sinh(a), np.exp(b / 2), np.tanh(c / 2), d + np.sin(2 * d) / 4, e + e**3 / 5]
    )
    return truth + ADDITIVE_NOISE * generator.normal(size=ADDITIVE_ROWS), X, truth


def _additive_quality(left: np.ndarray, right: np.ndarray, truth: np.ndarray) -> str:
    """Correlations, because the tools scale their sides differently. Overfitting only worsens the second."""
    psi, miss = np.corrcoef(left, right)[0, 1], np.sqrt(1 - np.corrcoef(right, truth)[0, 1] ** 2)
    return f"Psi {psi:.5f}, error against the true sum {miss:.2%}"


def additive(settings: Settings) -> Iterator[str]:
    """ace on 100,000 rows x 18 predictors. Targets: 5 times faster than acepack, 2 times faster than bam."""
    y, X, truth = _additive_problem()
    runs = [timed(symid.ace, y, X) for _ in range(settings.repeats)]
    ours, result = median(seconds for seconds, _ in runs), runs[0][1]
    left, right = result.transformed_y, result.transformed_x.sum(axis=1)
    yield f"symid: {ours:.3f} s; {_additive_quality(left, right, truth)}"
    for tool in ("acepack", "bam"):
        try:
            theirs, left, right = peers.r_additive_fit(tool, y, X, settings.repeats)
        except Unavailable as reason:
            yield f"{tool} skipped: {reason}"
            continue
        yield f"{tool}: {theirs:.3f} s; {_additive_quality(left, right, truth)}"
        yield f"times faster than {tool}: {theirs / ours:.1f}"


def _by_bdf(start: np.ndarray, spacing: float) -> np.ndarray:
    points = len(start)
    offsets = [1 - points, -1, 0, 1, points - 1]
    line = (
        sparse.diags_array([1.0, 1.0, -2.0, 1.0, 1.0], offsets=offsets, shape=(points, points)) / spacing**2
    )
    identity = sparse.eye_array(start.size)
    shifted = sparse.kronsum(line, line) + identity
    linear = sparse.csr_array(GROWTH * identity - shifted @ shifted)
    solution = solve_ivp(
        lambda _, u: linear @ u - u * u * u,
        (0, DURATION),
        start.ravel(),
        "BDF",
        t_eval=[DURATION],
        jac_sparsity=linear != 0,
        rtol=BDF_TOLERANCE,
        atol=BDF_TOLERANCE,
    )
    return solution.y.reshape(start.shape)


def _reference(start: np.ndarray, spacing: float) -> np.ndarray:
    """The same five-point Laplacian, in Fourier space, with small fixed steps."""
    box = Box(len(start) * spacing, len(start), dimensions=2)
    line = (2 * np.cos(box.k.ravel() * spacing) - 2) / spacing**2
    laplacian = np.add.outer(line, line)[:, : box.k2.shape[1]]

    def cubic(spectrum: np.ndarray, _: float) -> np.ndarray:
        u = box.values(spectrum)
        return box.spectrum(-u * u * u)

    stepper = etdrk4(GROWTH - (1 + laplacian) ** 2, cubic)
    return box.values(advance(stepper, box.spectrum(start), 0.0, DURATION, REFERENCE_STEP))


def resimulation(settings: Settings) -> Iterator[str]:
    """100 x 100 Swift-Hohenberg to t = 20, against scipy's BDF at equal accuracy. Target: 20 times faster."""
    data = systems.paper_swift_hohenberg(r=GROWTH)
    equations = parse_equations(data.attrs["equation"], Scope(("u",), ("x", "y")))
    frame = data.isel(t=1, drop=True)
    start, spacing = frame["u"].values, float(frame["x"][1] - frame["x"][0])
    exact = _reference(start, spacing)

    def error(final: np.ndarray | xr.DataArray) -> float:
        return float(np.linalg.norm(final - exact) / np.linalg.norm(exact))

    def by_symid(tolerance: float) -> xr.DataArray:
        options = {"periodic": ("x", "y"), "accuracy": {"x": 2, "y": 2}, "tolerance": tolerance}
        return simulate(equations, frame, [DURATION], **options)["u"][-1]

    theirs, final = timed(_by_bdf, start, spacing)
    yield f"BDF with jac_sparsity, tolerance {BDF_TOLERANCE:g}: {theirs:.2f} s, error {error(final):.1e}"
    tolerance = next((t for t in TOLERANCES if error(by_symid(t)) <= error(final)), None)
    if tolerance is None:
        yield "symid did NOT reach that accuracy at any tolerance"
        return
    runs = [timed(by_symid, tolerance) for _ in range(settings.repeats)]
    ours = median(seconds for seconds, _ in runs)
    yield f"symid, tolerance {tolerance:g}: {ours:.3f} s, error {error(runs[0][1]):.1e}"
    yield f"times faster: {theirs / ours:.1f}"
