"""Draws the pictures of the gallery and of the README, from the public data in SYMID_DATA."""

import os
from pathlib import Path

import symid
from symid.plots.panels import draw_panels
from symid.report import pictures
from symid.report.runs import CheckedRun

DATA = Path(os.environ["SYMID_DATA"])
PLANE = "x=µm,y=µm"
flow = symid.systems.add_noise(symid.systems.navier_stokes(points=96), 0.1).isel(x=slice(60), y=slice(56))

# For each picture: the record, the ansatz and the options of the fit, and the number of panels.
EXAMPLES = {
    "probes": (symid.as_runs(DATA / "streambed.csv", positions="10cm,20cm,30cm,40cm"), None, {}, 2),
    "movie": (symid.as_runs(DATA / "frap", spacing="x=0.3185,y=0.3185", units=PLANE), None, {}, 3),
    "assay": (
        symid.as_runs(DATA / "scratch" / "CellDensity_14.csv", units="x=µm,t=h,u=cells/µm²"),
        "u_t = D*diff(u*u_x, x) + r*u*(1 - u/K)",
        {"boundary": "neumann"},
        2,
    ),
    "curve": (
        symid.as_runs(DATA / "couple.csv", dims="x=dis", at="t=360000", units="x=µm,t=s"),
        "X_t = diff(D(X)*X_x, x)",
        {"initial": "Heaviside(x - x0)"},
        1,
    ),
    "piv": ([flow], None, {}, 3),
    "tracks": (
        symid.as_runs(DATA / "colloids.csv", spacing="x=0.351,y=0.351,t=0.041667", units=f"{PLANE},t=s"),
        None,
        {},
        2,
    ),
}

for name, (runs, ansatz, options, count) in EXAMPLES.items():
    model = symid.discover(runs, ansatz, **options)
    panels = pictures.of_run(CheckedRun(runs[0], model.validate(runs[0])))[:count]
    panels += pictures.of_functions(model) if name == "curve" else []
    figure = draw_panels(panels, None, len(panels))[0].figure
    figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=90)
