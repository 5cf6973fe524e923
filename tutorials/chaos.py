# %% [markdown]
# # Chaos: the Kuramoto-Sivashinsky equation
#
# $u_t = -u u_x - u_{xx} - u_{xxxx}$ in developed chaos, under 20% noise, with no ansatz and no settings.

# %%
import matplotlib.pyplot as plt

import symid
from symid.systems.scoring import score

data = symid.systems.add_noise(symid.systems.kuramoto_sivashinsky(), 0.2)
model = symid.discover(data)
print(model)

scored = score(model.to_dict(), data.attrs["equation"])
assert model.status == "identified" and scored.right and scored.error < 0.01

# %% [markdown]
# ## Check it by simulation
#
# Even the true equation leaves a chaotic record after a while. So `validate` asks whether forecasts hold
# for as long as they can, and whether the long-run spectrum and distribution match.

# %%
check = model.validate(data)
print(check)
check.plot()
plt.show()

assert check.status == "agrees" and check.horizon is not None

# %% [markdown]
# ## A wrong equation fails the check
#
# An ansatz with no unknowns is taken as it stands. Here one coefficient is 20% off.

# %%
wrong = symid.discover(data, "u_t = -u*u_x - 1.2*u_xx - u_xxxx")
wrong_check = wrong.validate(data)
print(wrong, wrong_check, sep="\n")

assert wrong.status != "identified" and wrong_check.status == "disagrees"

# %% [markdown]
# ## Run it from a new state
#
# Any frame on any grid will do: here, small random waves on a longer domain.

# %%
start = 0.1 * symid.systems.heat(length=100, points=256).isel(t=0)
run = model.simulate(start, t=range(200), periodic="x")
symid.plots.plot_field(run).set_title("From small waves to chaos")
plt.show()

assert run.status == "completed"
assert abs(run.u.sel(t=slice(100, None)).std() / data.u.std() - 1) < 0.15
