# %% [markdown]
# # Your own data
#
# From a camera's file to an equation, a report and a prediction. To have a file, the first cell films a
# spot that spreads with a diffusivity of 0.02 mm²/s, as an 8-bit TIFF stack. Put your own file in its place.

# %%
import matplotlib.pyplot as plt
import numpy as np
import tifffile

import symid
from symid.report import write_report

t, y, x = np.ogrid[0:20:0.5, -4:4:0.1, -5:5:0.1]
variance = 0.3 + 2 * 0.02 * t
spot = 20 + 60 / variance * np.exp(-(x**2 + y**2) / (2 * variance))
tifffile.imwrite("spot.tif", np.random.default_rng(0).normal(spot, 2).round().astype(np.uint8))

# %% [markdown]
# ## Read it, and check how it was understood
#
# Without `spacing`, the coefficients would be in pixels and frames. If a file can be read in two ways,
# `load` stops and names the option that settles it. An `xarray.Dataset` needs no loading.

# %%
data = symid.load("spot.tif", spacing={"x": 0.1, "y": 0.1, "t": 0.5})
print(data.attrs["understood"])
symid.plots.plot_field(data)
plt.show()

# %% [markdown]
# ## Ask with no ansatz, and read the status first

# %%
first = symid.discover(data)
print(first)

assert {term["term"] for term in first.to_dict()["equations"][0]["terms"]} == {"u_xx", "u_yy"}

# %% [markdown]
# ## Declare what you know
#
# Only diffusion was found, so give it a name. Keep the last frames out of the fit, and forecast them.

# %%
model = symid.discover(data.sel(t=slice(0, 14.5)), "u_t = D*laplacian(u)")
check = model.validate(data, span=(15, 19.5))
print(model, check, sep="\n")
check.plot()
plt.show()

assert model.status == "identified" and check.status == "agrees"
assert abs(model.parameters["D"] / 0.02 - 1) < 0.03

# %% [markdown]
# ## Keep it, share it, use it
#
# This writes `spot.json` and `spot.html` to the current folder. One command does all of the above:
#
#     symid discover spot.tif --spacing x=0.1,y=0.1,t=0.5 --ansatz "u_t = D*laplacian(u)" \
#         --holdout 0.25 --save spot.json --report spot.html

# %%
model.save("spot.json")
write_report(model, "spot.html", validation=check, data=data)
print(model.latex())

later = symid.load_model("spot.json").simulate(data.isel(t=-1), t=[30, 60], boundary="neumann")
peak = float(later.u.sel(t=60).max())
print(f"At t = 60 s the peak will be at {peak:.1f} grey levels.")

assert abs(peak / (20 + 60 / (0.3 + 2 * 0.02 * 60)) - 1) < 0.03
