# %% [markdown]
# # Laboratory data: heat around a wire
#
# A wire is heated in glycerol, and the temperature is recorded at five distances from it, one run for each.
# Conduction predicts $T_t = a (T_{rr} + T_r/r)$, with $a = 9.24 \times 10^{-8}$ m²/s for glycerol.
#
# The measurements are published by the ITMO NSS team with EPDE, <https://github.com/ITMO-NSS-team/EPDE>.
# Copy the five files `06V_07mm_u.dat` to `06V_27mm_u.dat` from `projects/cylinder/data/Diffusion/` (commit
# 68bdc87df61b) to `wire/` in a folder of your choice, and name that folder in the variable `SYMID_DATA`.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt

import symid

if not os.environ.get("SYMID_DATA"):
    print("Skipped: SYMID_DATA does not name the folder that holds wire/.")
    raise SystemExit

folder = Path(os.environ["SYMID_DATA"], "wire")

# %% [markdown]
# ## Join the probes
#
# A file's name gives its radius in tenths of a millimetre. The column `tc` is the time since the heating
# began, and `Tr` the temperature. The baseline removes each run's own offset, measured before that.

# %%
files = {tenths * 1e-4: folder / f"06V_{tenths:02}mm_u.dat" for tenths in (7, 12, 17, 22, 27)}
data = symid.load_probes(files, axis="r", time="tc", field="T=Tr", baseline=(None, 0))
print(data.attrs["understood"])

plt.plot(data.t, data["T"], linewidth=0.5, label=[f"r = {1000 * r:.1f} mm" for r in data.r.values])
plt.gca().set(xlabel="t (s)", ylabel="rise of T")
plt.legend()
plt.show()

# %% [markdown]
# ## Fit the diffusivity

# %%
model = symid.discover(data, "T_t = a*(T_rr + T_r/r)")
(diffusivity,) = model.to_dict()["equations"][0]["parameters"]
low, high = diffusivity["interval"]
print(model)
print(f"a = {diffusivity['value']:.2g} m^2/s, with a 95% interval from {low:.2g} to {high:.2g}")

assert abs(model.parameters["a"] / 9.24e-8 - 1) < 0.1 and low < 9.24e-8 < high
assert model.status == "approximate"

# %% [markdown]
# Five radii are too few to differentiate, so a latent field was fitted. The status is `approximate`, as it
# should be: each radius is a run of its own, and is known only to 0.15 mm. The interval is wide to match.
#
# ## Predict a probe
#
# Validation holds out the middle probe, and predicts it from the others. The law misses by more than the
# noise, so it `disagrees`, but by far less than a forecast of no change.

# %%
check = model.validate(data)
print(check)
check.plot()
plt.show()

assert check.error < 0.1 * check.persistence
