"""Wrote the files beside it, with the package of commit ff3d51b on the path.

Each NAME.json is what `Model.save` wrote. `shown.json` has what that commit printed for each, and for a law
on a grid the root mean square of each field after a short simulation.
"""

import json
import runpy
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

import symid
from symid import systems

FOLDER = Path(__file__).parent


def blurred_fisher():
    data = systems.fisher()
    return data.copy(data={"u": gaussian_filter1d(data.u.values, 2, axis=1, mode="wrap")})


def scattered():
    return systems.add_noise(systems.burgers(), 0.05).to_dataframe().reset_index().sample(600, random_state=0)


def half_seen():
    return systems.add_noise(
        systems.fitzhugh_nagumo(dimensions=1).isel(t=slice(30), x=slice(32))[["u"]], 0.02
    )


def at_several_rates():
    return [systems.add_noise(systems.fisher(rate=r), 0.02).assign_coords(P=r) for r in (0.6, 1.0, 1.5)]


# The record, its noise, the ansatz and further options.
ON_GRIDS = runpy.run_path(str(FOLDER.with_name("format1") / "save.py"))["KINDS"] | {
    "named": (systems.fisher, 0.02, "u_t = D*u_xx + r*u*(1 - u/K)", {"constants": {"D": (0, 1)}}),
    "origin": (lambda: systems.fisher() + 293, 0.02, None, {}),
    "flow": (partial(systems.navier_stokes, points=48, frames=31), 0.01, None, {}),
    "radial": (systems.radial_colony, 0.01, None, {}),
    "sphere": (systems.heat_on_sphere, 0.01, "u_t = D*laplacian(u)", {}),
    "blurred": (blurred_fisher, 0.01, None, {"instrument": {"blur": 0.2}}),
    "random_force": (partial(systems.fluctuating_phases, frames=300), 0.05, None, {}),
}
# The record and the ansatz.
OTHERS = {
    "scattered": (scattered, "u_t = a*u*u_x + D*u_xx"),
    "hidden": (half_seen, "u_t = D*u_xx + u - u**3 - v; v_t = a*u + b*v + c + E*v_xx"),
    "controls": (at_several_rates, None),
    "tracks": (partial(systems.tracks, particles=2000, frames=30), None),
}


def shown(model, name):
    """What the model prints, and what it simulates a few frames after the middle of the clean record."""
    printed = {"text": str(model), "latex": model.latex(), "table": model.latex_table(), "simulated": {}}
    if name in ON_GRIDS:
        data = ON_GRIDS[name][0]()
        for field, frames in model.simulate(data, data.t.values[data.sizes["t"] // 2 :][:5]).items():
            printed["simulated"][field] = float(np.sqrt(np.mean(np.abs(frames[-1]) ** 2)))
    return printed


if __name__ == "__main__":
    models = {name: symid.discover(make(), ansatz) for name, (make, ansatz) in OTHERS.items()}
    for name, (make, noise, ansatz, options) in ON_GRIDS.items():
        models[name] = symid.discover(systems.add_noise(make(), noise), ansatz, **options)
    for name, model in models.items():
        model.save(FOLDER / f"{name}.json")
    printed = {name: shown(model, name) for name, model in models.items()}
    (FOLDER / "shown.json").write_text(json.dumps(printed, indent=1) + "\n")
