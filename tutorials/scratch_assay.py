# %% [markdown]
# # Laboratory data: cells closing a scratch
#
# A strip is scraped out of a layer of cells, and the cells are counted in 38 columns, five times in two
# days. Five frames have no time derivative, so symid fits a latent field. Fisher's equation predicts
# $u_t = D u_{xx} + r u (1 - u/K)$.
#
# The measurements are those of Jin et al., J. Theor. Biol. (2016), doi 10.1016/j.jtbi.2015.10.040. Copy
# `CellDensity_14.csv` from `VandenHeuvel2022_PaperCode/data/` of
# <https://github.com/DanielVandH/EquationLearning.jl> (commit 0a9cf0d6d820) to `scratch/` in a folder of your
# choice, and name that folder in the variable `SYMID_DATA`.

# %%
import os
from pathlib import Path

import matplotlib.pyplot as plt

import symid

if not os.environ.get("SYMID_DATA"):
    print("Skipped: SYMID_DATA does not name the folder that holds scratch/.")
    raise SystemExit

# %% [markdown]
# ## Three dishes
#
# The file has a column for each dish, beside their mean, so they become three runs. It states no units.

# %%
path = Path(os.environ["SYMID_DATA"], "scratch", "CellDensity_14.csv")
dishes = symid.as_runs(path, units="x=µm,t=h,u=cells/µm²")
print(dishes[0].attrs["understood"])

# %% [markdown]
# ## Fit Fisher's equation
#
# The view is cut out of an even layer, so no cells cross its edges on balance. Saying so narrows the
# intervals.

# %%
model = symid.discover(dishes, "u_t = D*u_xx + r*u*(1 - u/K)", boundary="neumann")
print(model)
print(model.derive("2*sqrt(D*r)"))

model.plot()
symid.plots.plot_reconstruction(model)
plt.show()

# A least-squares fit of the simulated law to the mean of the dishes gives D = 690 and r = 0.050. It takes
# the first frame as exact, while symid fits that too.
assert 0.04 < model.parameters["r"] < 0.075 and 400 < model.parameters["D"] < 1200
assert model.status != "identified"

# %% [markdown]
# The status says that this is not the whole law. The cells rest for some hours after the scratch, and they
# move faster where they are crowded.
#
# ## Predict the last frame
#
# Validation fits a field under the law to the first four frames of a dish, and predicts the fifth.

# %%
check = model.validate(dishes[0], boundary="neumann")
print(check)
check.plot()
plt.show()

assert check.error < check.persistence

# %% [markdown]
# ## Compare two laws
#
# In the porous form, the diffusivity grows with the density.

# %%
laws = {"Fisher": model.record.ansatz[0], "porous": "u_t = D*diff(u/K*u_x, x) + r*u*(1 - u/K)"}
ranking = symid.compare(dishes, laws, boundary="neumann")
print(ranking)
print(ranking["porous"].latex_table())

assert ranking.models[0].name == "porous" and ranking.none > 0.5
