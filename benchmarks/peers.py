"""Other tools, set to the same jobs as symid. None is a dependency: a missing one raises `Unavailable`."""

import re
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import xarray as xr
from measuring import Unavailable

Coefficients = dict[str, float]

# PySINDy's library: powers up to u**2, derivatives up to the fourth, and their products.
DEGREE, ORDER = 2, 4
WINDOWS = 1000
# Fewer windows serve the largest public file, where each holds many points.
WINDOWS_BY_FILE = {"kuramoto_sivishinky": 400}
# A window's half-width as a share of each axis: PySINDy's default, and wider ones for heavy noise.
WIDTHS = (0.05, 0.1, 0.2)
# Half the smallest true coefficient of the public files. It has no bearing on the time.
THRESHOLD = 0.05
# Tuning tries these multiples of the smallest true coefficient or, on normalised columns, of the norm of u_t.
THRESHOLD_SHARES = np.geomspace(1e-3, 1, 31)
# PySINDy's default ridge, and next to none: the integrals over small windows are small beside the default.
RIDGES = (0.05, 1e-12)
# What additive_peers.R exits with when its package is not installed.
MISSING_PACKAGE = 3


def import_pysindy() -> ModuleType:
    try:
        import pysindy
    except ImportError:
        raise Unavailable("PySINDy is not installed: pip install -e '.[benchmark]'") from None
    return pysindy


def pysindy_fit(
    data: xr.Dataset,
    *,
    windows: int = WINDOWS,
    threshold: float = THRESHOLD,
    degree: int = DEGREE,
    seed: int = 0,
) -> Coefficients:
    """The terms of u_t that weak-form PySINDy keeps, by symid's names: {"u*u_x": -1.0, "u_xx": 0.1}.

    `data` has one real field with dimensions (t, *space), as `symid.load` gives it. A constant term is "1".
    """
    optimizer = import_pysindy().STLSQ(threshold=threshold, alpha=RIDGES[-1])
    return _kept(_fit_weak_form(data, optimizer, windows, WIDTHS[0], degree, seed), optimizer)


def pysindy_tuned(
    data: xr.Dataset,
    truth: Mapping[str, float],
    *,
    windows: int = WINDOWS,
    widths: Sequence[float] = WIDTHS,
    degree: int = DEGREE,
    seed: int = 0,
) -> Coefficients:
    """PySINDy at its best: of many settings, the fit with the fewest wrong terms, then the least error.

    Tuned on the truth are the threshold, the ridge, the normalisation of columns and the windows' width.
    Each width costs about one `pysindy_fit`.
    """
    fits = [fit for width in widths for fit in _threshold_sweep(data, truth, windows, width, degree, seed)]
    return min(fits, key=lambda fit: (len(fit.keys() ^ truth.keys()), largest_error(fit, truth)))


def _threshold_sweep(
    data: xr.Dataset, truth: Mapping[str, float], windows: int, width: float, degree: int, seed: int
) -> list[Coefficients]:
    stlsq = import_pysindy().STLSQ
    first = stlsq(threshold=0)
    # The integrals are the costly part, so they are caught on their way to the optimizer and used again.
    with mock.patch.object(first, "fit", wraps=first.fit) as spy:
        names = _fit_weak_form(data, first, windows, width, degree, seed)
    columns, rate = map(np.asarray, spy.call_args.args)
    scales = {False: min(map(abs, truth.values())), True: float(np.linalg.norm(rate))}
    optimizers = [
        stlsq(threshold=share * scale, alpha=ridge, normalize_columns=normalised)
        for normalised, scale in scales.items()
        for ridge in RIDGES
        for share in THRESHOLD_SHARES
    ]
    with warnings.catch_warnings(action="ignore"):  # high thresholds remove every term, and say so
        return [_kept(names, optimizer.fit(columns, rate)) for optimizer in optimizers]


def largest_error(fitted: Mapping[str, float], truth: Mapping[str, float]) -> float:
    """The largest relative error among the true coefficients. A term that was not found counts as 0."""
    return max(abs(fitted.get(term, 0.0) / value - 1) for term, value in truth.items())


def judged(fitted: Mapping[str, float], truth: Mapping[str, float]) -> str:
    terms = "right terms" if fitted.keys() == truth.keys() else "WRONG terms"
    return f"{terms}, error {largest_error(fitted, truth):.3%}"


def _fit_weak_form(
    data: xr.Dataset, optimizer: Any, windows: int, width: float, degree: int, seed: int
) -> list[str]:
    """Fit the optimizer to the integrals over random windows. Returns the names of its columns."""
    pysindy = import_pysindy()
    (field,) = (variable.transpose(..., "t") for variable in data.values())
    grid = np.stack(np.meshgrid(*[field[axis].values for axis in field.dims], indexing="ij"), axis=-1)
    np.random.seed(seed)  # noqa: NPY002 (PySINDy places its windows with the global generator)
    library = pysindy.WeakPDELibrary(
        function_library=pysindy.PolynomialLibrary(degree=degree, include_bias=False),
        derivative_order=ORDER,
        spatiotemporal_grid=grid,
        include_bias=True,
        K=windows,
        H_xt=width * np.array([np.ptp(field[axis].values) for axis in field.dims]),
    )
    model = pysindy.SINDy(optimizer=optimizer, feature_library=library)
    model.fit(np.asarray(field, dtype=float)[..., None], t=field["t"].values, feature_names=["u"])
    return [_symid_name(name, str(field.name), field.dims) for name in model.get_feature_names()]


def _symid_name(name: str, field: str, axes: tuple) -> str:
    """PySINDy numbers the axes and writes no sign of multiplication: its u^2u_12 is u**2*u_xy."""
    factors = [
        field
        + (f"**{power}" if power else "")
        + ("_" if along else "")
        + "".join(axes[int(i) - 1] for i in along)
        for power, along in re.findall(r"u(?:\^(\d+))?(?:_(\d+))?", name)
    ]
    return "*".join(factors) or "1"


def _kept(names: list[str], optimizer: Any) -> Coefficients:
    return {name: float(value) for name, value in zip(names, optimizer.coef_[0], strict=True) if value}


def r_additive_fit(
    tool: str, y: np.ndarray, X: np.ndarray, repeats: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """Run "acepack" or "bam". Returns the median CPU seconds of the fit alone, and its two sides."""
    if not (rscript := shutil.which("Rscript")):
        raise Unavailable("R is not installed: apt install r-cran-acepack r-cran-mgcv")
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "data.bin"), Path(folder, "fit.bin")
        np.vstack([y, X.T]).tofile(source)
        arguments = [Path(__file__).with_name("additive_peers.R"), tool, source, len(y), repeats, target]
        run = subprocess.run([rscript, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=False)
        if run.returncode == MISSING_PACKAGE:
            raise Unavailable(run.stdout.strip())
        run.check_returncode()
        left, right = np.fromfile(target).reshape(2, -1)
    return float(run.stdout), left, right
