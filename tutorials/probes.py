# %% [markdown]
# # Laboratory data: probes along a cable
#
# A step of voltage runs down a ladder of resistors and capacitors, and an oscilloscope records one node at a
# time. The cable equation predicts diffusion and a leak, $u_t = D u_{xx} - k u$.
#
# The measurements are published with DeePyMoD, <https://github.com/PhIMaL/DeePyMoD>. Copy `data_V2.csv` to
# `data_V13.csv` from `paper/Cable_equation/data/data_15_10/` (commit 5fad44f8194a) to `cable/` in a folder of
# your choice, and name that folder in the variable `SYMID_DATA`.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt

import symid

if not os.environ.get("SYMID_DATA"):
    print("Skipped: SYMID_DATA does not name the folder that holds cable/.")
    raise SystemExit

files = {node: Path(os.environ["SYMID_DATA"], "cable", f"data_V{node}.csv") for node in range(2, 14)}
data = symid.load_probes(files).isel(t=slice(580, 3000))  # while the voltage is on

plt.plot(data.t, data.u, linewidth=0.5)
plt.gca().set(xlabel="t (s)", ylabel="u (V)")
plt.show()

# %% [markdown]
# ## Find the law
#
# Twelve probes are too few for a fourth derivative, and each has small errors of its own. symid fits a latent
# field, and names the probes that are off. With 29,000 samples the ladder's own imperfections stand out of
# the noise, so the status is `approximate`, and only the terms that matter are kept.

# %%
model = symid.discover(data)
print(model)

assert set(model.terms) == {"u", "u_xx"} and model.status == "approximate"
assert 5 < sum(model.intervals["u_xx"]) / 2 < 6.5

# %% [markdown]
# ## Judge it by a prediction
#
# Two inner probes are held out, and predicted from the others. The law misses by more than the noise allows,
# but hardly.

# %%
check = model.validate(data)
print(check)
check.plot()
plt.show()

assert check.quality != "no better than no change" and check.error < 1.3 * check.noise_floor
