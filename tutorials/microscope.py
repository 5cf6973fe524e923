# %% [markdown]
# # A microscope movie
#
# A bleached spot recovers by diffusion, with $D = 2$ µm²/s. The movie is made here, so that we know the
# answer, but it has what real ones have: photon noise, a lamp that flickers, pixels that differ in their dark
# level, and light that fades toward the corners.

# %%
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import symid

random = np.random.default_rng(0)
t, x = np.arange(60) / 5, np.arange(64) / 2 - 16
radii = x**2 + x[:, None] ** 2
variance = 9 + 4 * t[:, None, None]
dye = 1 - 7 / variance * np.exp(-radii / (2 * variance))

light = 1500 * np.exp(-radii / 1200)
lamp = 1 + 0.005 * random.normal(size=(60, 1, 1))
dark = 100 + 8 * random.normal(size=(64, 64))
counts = random.poisson(dye * light * lamp) + dark
movie = xr.Dataset({"c": (("t", "y", "x"), counts)}, {"t": t, "y": x, "x": x})

symid.plots.plot_field(movie, at={"t": 0})
plt.show()

# %% [markdown]
# ## With no options
#
# symid finds the flicker and the pattern, and gives them their due weight. The smooth fall of the light is
# harder, as it acts much like a source. The status says so.

# %%
model = symid.discover(movie)
print(model)

assert "flicker" in str(model) and "fixed pattern" in str(model)
assert model.status != "identified"

# %% [markdown]
# ## With a dark and a flat frame
#
# Take one stack with the shutter closed, and one of an even sample. Here each is the mean of 200 frames.

# %%
frames = {"dark": dark, "flat": dark + random.poisson(200 * light) / 200}
model = symid.discover(movie, instrument=frames)
print(model)
print(model.validate(movie, instrument=frames))

low, high = model.intervals["c_xx"]
assert set(model.intervals) == {"c_xx", "c_yy"} and low < 2 < high
