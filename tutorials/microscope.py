# %% [markdown]
# # A raw FRAP movie
#
# A spot in a cell is bleached at t = 1 s, and recovers by diffusion with $D = 2$ µm²/s. A quarter of the dye
# cannot move. The movie is made here, so that we know the answer, but it has what real ones have: frames from
# before the bleach, a dark background around the cell, the camera's offset and photon noise.

# %%
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import symid

random = np.random.default_rng(0)
t, x = np.arange(60) / 5, np.arange(64) / 2 - 16
cell = (x / 14) ** 2 + (x[:, None] / 11) ** 2 < 1
first = cell * (1 - 0.8 * np.exp(-((x - 2) ** 2 + x[:, None] ** 2) / 12))

mobile, dye = 0.75 * first, [1.0 * cell] * 5
for _ in t[5:]:
    dye.append(mobile + 0.25 * first)
    for axis in [0, 1] * 10:
        # No dye crosses the cell's edge.
        flux = (np.roll(mobile, -1, axis) - mobile) * (cell & np.roll(cell, -1, axis))
        mobile = mobile + 2 * 0.02 / 0.5**2 * (flux - np.roll(flux, 1, axis))

counts = 100 + random.poisson(600 * np.array(dye) + 5)
movie = xr.Dataset({"c": (("t", "y", "x"), counts)}, {"t": t, "y": x, "x": x})

# %% [markdown]
# ## With no options
#
# symid finds the bleach and the outline, and fits what lies after the one and inside the other. Plain
# diffusion leaves much over there, so it tries a share that does not move.

# %%
model = symid.discover(movie)
print(model)
print(model.validate(movie))

assert abs(model.parameters["D"] - 2) < 0.1 and abs(model.parameters["immobile"] - 0.25) < 0.02

# %% [markdown]
# The picture shows what was left out. Pass `where=` to choose that yourself.

# %%
symid.plots.plot_region(model, movie)
plt.show()

assert not model.region(movie).isel(t=slice(5)).any()

# %% [markdown]
# ## Is the dye bound, or immobile?
#
# A dye that binds and comes free again would also recover slowly. `compare` weighs both laws on the same
# cells.

# %%
laws = {
    "immobile": "m_t = D*laplacian(m); b_t = 0; c = m + b",
    "binding": "m_t = D*laplacian(m) - a*m + k*b; b_t = a*m - k*b; c = m + b",
}
ranking = symid.compare(movie, laws)
print(ranking)

assert ranking.models[0].name == "immobile"

# %% [markdown]
# ## With a dark and a flat frame
#
# Pixels differ in their dark level, and the light fades toward the corners. To undo both, take one stack with
# the shutter closed, and one of an even sample.

# %%
dark = 100 + 8 * random.normal(size=(64, 64))
light = 600 * np.exp(-(x**2 + x[:, None] ** 2) / 600)
uneven = movie.copy(data={"c": dark + random.poisson(light * np.array(dye) + 5)})

model = symid.discover(uneven, instrument={"dark": dark, "flat": dark + light})
print(model)

assert abs(model.parameters["D"] - 2) < 0.1 and abs(model.parameters["immobile"] - 0.25) < 0.02
