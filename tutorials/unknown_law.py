# %% [markdown]
# # An unknown law under noise
#
# A field diffuses and reacts, $u_t = 0.1 u_{xx} + f(u)$. The reaction saturates, so no short polynomial
# describes it. The record has 10% noise.

# %%
import matplotlib.pyplot as plt

import symid
from symid.systems.scoring import curve_error


def reaction(u):
    return 2 * u / (1 + 4 * u**2) - 0.5 * u


data = symid.systems.add_noise(symid.systems.reaction_diffusion(reaction), 0.1)
symid.plots.plot_field(data)
plt.show()

# %% [markdown]
# ## A guessed cubic is flagged
#
# The usual guess gets the growth rate at $u = 0$, which is 1.5, badly wrong. The status says that the law
# is incomplete.

# %%
cubic = symid.discover(data, "u_t = D*u_xx + a*u + b*u**2 + c*u**3")
print(cubic)

assert cubic.status == "approximate"

# %% [markdown]
# ## Let the data draw the curve
#
# `f(u)` is fitted as a spline, and then given the simplest formula that the evidence allows. The shaded
# band is its 95% interval, and 98% of the data lies between the dotted lines.

# %%
model = symid.discover(data, "u_t = D*u_xx + f(u)")
print(model)

(ax,) = symid.plots.plot_transformations(model, "f")
(u,) = model.fit.transformations["f"].at
ax.plot(u, reaction(u), "k:", label="truth")
ax.legend()
plt.show()

assert model.status == "identified"
assert abs(model.parameters["D"] / 0.1 - 1) < 0.05
assert curve_error(model.to_dict(), "f", reaction) < 0.05

# %% [markdown]
# The runners-up are kept. A score is misfit plus a price for complexity, and lower is better.

# %%
(curve,) = model.to_dict()["equations"][0]["curves"]
for form in curve["alternatives"]:
    print(f"{form['score']:7.1f}  {form['form']}")

# %% [markdown]
# ## Try a formula from theory
#
# A template competes with the built-in forms, and its parameters get names and intervals.

# %%
theory = model.fit.closed_form({"f": "gain*u/(1 + (u/half)**2) - loss*u"})
print(theory, theory.parameters, sep="\n")

assert abs(theory.parameters["f.gain"] / 2 - 1) < 0.05
assert abs(theory.parameters["f.loss"] / 0.5 - 1) < 0.05

# %%
check = theory.validate(data)
print(check)
check.plot()
plt.show()

assert check.status == "agrees"
