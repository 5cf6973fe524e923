# %% [markdown]
# # Laboratory data: a spot in a gel
#
# A camera movie of 25 frames shows a spot that enters through an edge, drifts and spreads. Its units are
# pixels and frames, and there are no published coefficients to compare with.
#
# The movie is published by the authors of DeePyMoD, <https://github.com/PhIMaL/DeePyMoD>. Copy
# `paper/Advection_diffusion/Old/Paper/data_paper.npy` (commit 5fad44f8194a) to `gel.npy` in a folder of your
# choice, and name that folder in the variable `SYMID_DATA`.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt

import symid

if not os.environ.get("SYMID_DATA"):
    print("Skipped: SYMID_DATA does not name the folder that holds gel.npy.")
    raise SystemExit

# A bare array does not say which axis is which.
data = symid.load(Path(os.environ["SYMID_DATA"], "gel.npy"), dims="x,y,t")
print(data.attrs["understood"])

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, frame in zip(axes, (0, 12, 24), strict=True):
    symid.plots.plot_field(data, at={"t": frame}, ax=ax)
plt.show()

# %% [markdown]
# ## Fit drift and diffusion to the first 17 frames

# %%
model = symid.discover(data.sel(t=slice(0, 16)), "u_t = a*u_x + b*u_y + Dx*u_xx + Dy*u_yy")
print(model)

assert 2.3 < model.parameters["a"] < 3.2
assert model.parameters["Dx"] > 0 and model.parameters["Dy"] > 0
assert model.status == "approximate"

# %% [markdown]
# The spot moves toward small x at about three pixels a frame. The status is `approximate`: drift and
# diffusion explain most of the change, but what is left is more than noise.
#
# ## Forecast the frames that the fit has not seen
#
# The edges of the view come from the movie. The forecast is not within the noise, so it `disagrees`. Its
# worth shows beside the error of forecasting no change.

# %%
check = model.validate(data, span=(17, 24))
print(check)
check.plot()
plt.show()

assert check.error < 0.5 * check.persistence
