# %% [markdown]
# # Two fields: the Bär-Eiswirth spiral
#
# The paper's third example is an excitable medium,
#
# $$u_t = \nabla^2 u + h(u, v), \qquad v_t = f(u) - v,$$
#
# in which $f$ is not analytic: it is 0 below $u = 1/3$, and a cubic above.

# %%
import matplotlib.pyplot as plt
import numpy as np

import symid
from symid.systems import inhibitor_production
from symid.systems.scoring import curve_error

data = symid.systems.baer_eiswirth()
_, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for ax, field in zip(axes, "uv", strict=True):
    symid.plots.plot_field(data, field, ax=ax)
plt.show()

# %% [markdown]
# ## A surface and a curve
#
# A fit needs no boundary conditions, so a part of the movie will do: the middle, for two units of time.

# %%
ansatz = "u_t = D*laplacian(u) + h(u, v); v_t = f(u) + b*v"
part = data.isel(t=slice(41), x=slice(40, 120), y=slice(40, 120))
model = symid.discover(part, ansatz)
print(model)
symid.plots.plot_transformations(model, ["h", "f"])
plt.show()

assert curve_error(model.to_dict(), "f", inhibitor_production) < 0.01
assert abs(model.parameters["f.k"] - 1 / 3) < 0.02

# %% [markdown]
# ## The same under 5% noise
#
# The curve is still accurate. But the noise rounds its corner off, so a smooth formula may fit as well as
# the piecewise one, or better, with another draw of the noise. Trust the curve more than its formula.

# %%
noisy = symid.discover(symid.systems.add_noise(part, 0.05), ansatz)
print(noisy)

assert curve_error(noisy.to_dict(), "f", inhibitor_production) < 0.05
assert abs(noisy.parameters["D"] - 1) < 0.02

# %% [markdown]
# ## Does the noisy model turn at the right speed?
#
# Simulate the whole square between no-flux walls, and time the waves as they pass each point.


# %%
def period(movie):
    """The median time between two rises of u through 0.5, over a coarse grid of points."""
    periods = []
    for series in movie.u.values[:, ::10, ::10].reshape(movie.sizes["t"], -1).T:
        (rises,) = np.nonzero((series[:-1] < 0.5) & (series[1:] >= 0.5))
        frames = rises + (0.5 - series[rises]) / (series[rises + 1] - series[rises])
        periods.extend(np.diff(np.interp(frames, range(len(series)), movie.t)))
    return np.median(periods)


run = noisy.simulate(data.isel(t=0), t=data.t, boundary="neumann")
print(f"Period: {period(data):.3f} in the data, {period(run):.3f} in the simulation")

_, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for ax, (title, movie) in zip(axes, {"data": data, "simulation": run}.items(), strict=True):
    symid.plots.plot_field(movie, "u", at={"t": float(data.t[-1])}, ax=ax).set_title(f"{title}, last frame")
plt.show()

assert run.status == "completed"
assert abs(period(run) / period(data) - 1) < 0.02
