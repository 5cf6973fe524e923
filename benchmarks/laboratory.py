"""Real measurements, from their raw files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from measuring import timed
from public_files import path_of
from tables import Bench, Row, percent

import symid
from symid.simulation import Wall

WIRE_RADII = (7, 12, 17, 22, 27)  # in tenths of a millimetre
GLYCEROL_DIFFUSIVITY = 9.24e-8  # m^2/s, from its conductivity, density and heat capacity
# Frames of the gel that are fitted. The rest are held out.
FITTED_FRAMES = 17
# Of a simulation between probes. They are closer than any two of those.
FINE_POINTS = 89


def _row(name: str, model: symid.Model, measured: str, target: str) -> Row:
    return {
        "data": name,
        "equation": f"`{model.text()[0]}`",
        "status": model.status,
        "unexplained": percent(model.to_dict()["equations"][0]["unexplained"]),
        "measured": measured,
        "target": target,
    }


def _wire_record(folder: Path | None) -> tuple[xr.Dataset, str]:
    files = {radius * 1e-4: path_of(folder, f"wire/06V_{radius:02}mm_u.dat") for radius in WIRE_RADII}
    data = symid.load_probes(files, axis="r", time="tc", field="T=Tr", baseline=(None, 0))
    return data, "T_t = a*(T_rr + T_r/r)"


def _gel_record(folder: Path | None) -> tuple[xr.Dataset, str]:
    return symid.load(path_of(folder, "gel.npy"), dims="x,y,t"), "u_t = a*u_x + b*u_y + D*u_xx + E*u_yy"


def _cable_record(folder: Path | None) -> tuple[xr.Dataset, None]:
    files = {node: path_of(folder, f"cable/data_V{node}.csv") for node in range(2, 14)}
    return symid.load_probes(files).isel(t=slice(580, 3000)), None


def _file_record(name: str, folder: Path | None, **reading: Any) -> tuple[xr.Dataset, None]:
    return symid.load(path_of(folder, name), **reading), None


# Each gives the data, and its physical ansatz if that is fitted too.
RECORDS = {
    "wire": _wire_record,
    "gel": _gel_record,
    "cable": _cable_record,
    "scratch": partial(_file_record, "scratch/CellDensity_14.csv", field="u=AvgDens"),
    "soil": partial(_file_record, "soil.csv"),
    "colloids": partial(_file_record, "colloids.csv"),
}


def _wire(folder: Path | None) -> Row:
    model = symid.discover(*_wire_record(folder))
    leak = model.parameters.get("a", 0.0)
    measured = f"a = {leak:.3g} m^2/s, {percent(abs(leak / GLYCEROL_DIFFUSIVITY - 1))} from glycerol's"
    return _row("wire", model, measured, f"within 10% of {GLYCEROL_DIFFUSIVITY:g}")


def _gel(folder: Path | None) -> Row:
    data, ansatz = _gel_record(folder)
    model = symid.discover(data.isel(t=slice(FITTED_FRAMES)), ansatz)
    check = model.validate(data, span=(float(data.t[FITTED_FRAMES]), float(data.t[-1])))
    drift = np.hypot(*(model.parameters.get(name, 0.0) for name in "ab"))
    measured = (
        f"drift {drift:.2f} pixels a frame; on {data.sizes['t'] - FITTED_FRAMES} held-out frames, "
        f"error {percent(check.error)} against {percent(check.persistence)} for no change"
    )
    return _row("gel.npy", model, measured, "drift 2.3 to 3.2; under half the error of no change")


def _forecast(model: symid.Model, data: xr.Dataset, boundary: object) -> xr.DataArray:
    """The error of a simulation from the first frame, over the whole record."""
    (name,) = data.data_vars
    return model.simulate(data, data.t, boundary=boundary)[name] - data[name]


def _between_outer_probes(model: symid.Model, data: xr.Dataset) -> float:
    """The root-mean-square error of the inner probes, on a finer grid whose walls follow the outer ones."""
    ((name, field),) = data.items()
    start = field.isel(t=0).interp(x=np.linspace(*data.x.values[[0, -1]], FINE_POINTS))
    walls = tuple(Wall("dirichlet", field.isel(x=end, drop=True), 0) for end in (0, -1))
    run = model.simulate(start, data.t, boundary={"x": walls}, tolerance=1e-3)[name]
    return float(np.sqrt(((run.interp(x=data.x) - field)[:, 1:-1] ** 2).mean()))


def _cable(folder: Path | None) -> Row:
    model = symid.discover(data := _cable_record(folder)[0])
    measured = f"the inner probes are missed by {_between_outer_probes(model, data):.3f} V rms"
    return _row("cable", model, measured, "D from 5 to 6.5; 0.12 V")


def _soil(folder: Path | None) -> Row:
    seconds, model = timed(symid.discover, data := RECORDS["soil"](folder)[0])
    error = _between_outer_probes(model, data.coarsen(t=6, boundary="trim").mean())
    measured = f"6-hour means of the inner probes are missed by {error:.2f} K rms; {seconds:.0f} s"
    return _row("soil.csv (cm, s)", model, measured, "D from 0.002 to 0.004; 0.7 K; 60 s")


def _scratch(folder: Path | None) -> Row:
    data = RECORDS["scratch"](folder)[0]
    error = _forecast(model := symid.discover(data), data, "neumann")
    measured = f"forecast error {percent(float(np.sqrt((error[1:] ** 2).sum() / (data.u[1:] ** 2).sum())))}"
    return _row("scratch, 14,000 cells", model, measured, "at most 4 terms; 12%")


def _gel_unaided(folder: Path | None) -> Row:
    model = symid.discover(data := _gel_record(folder)[0])
    check = model.validate(data)
    measured = f"error {percent(check.error)} against {percent(check.persistence)} for no change"
    return _row("gel.npy, no ansatz", model, measured, "both diffusivities")


def laboratory(bench: Bench) -> Iterator[Row]:
    """A heated wire, dye in a gel, a cable, soil and a scratch assay. The first two rows have an ansatz."""
    rows = _wire, _gel, _gel_unaided, _cable, _soil, _scratch
    return (job.result() for job in [bench.pool.submit(row, bench.data) for row in rows])
