# %% [markdown]
# # The paper
#
# Voss, Bünner and Abel (Phys. Rev. E 57, 2820, 1998) recover the Swift-Hohenberg equation
#
# $$u_t = -0.9u - u^3 - 2u_{xx} - 2u_{yy} - u_{xxxx} - 2u_{xxyy} - u_{yyyy}$$
#
# from three frames of 100 x 100 points. This tutorial draws their figures from data made by their scheme.

# %%
import matplotlib.pyplot as plt
import numpy as np

import symid
from symid.systems.scoring import curve_error, score

data = symid.systems.paper_swift_hohenberg()
symid.plots.plot_field(data, cmap="gray").set_title("Figure 1: the middle frame")
plt.show()

# %% [markdown]
# ## Figure 2: a transformation for each operator
#
# The ansatz gives an unknown curve to $u_t$ and to each of 18 operators. Twelve of them are redundant.

# %%
operators = [*symid.derivatives("u", "xy", 4), "u*u_x", "u*u_y", "u_x*u_y"]
fit = symid.fit(data, symid.transformations("u_t", operators, free_lhs=True), periodic="x,y")
print(fit)
fit.plot(["Phi0", "Phi4", "Phi5", "Phi16"], normalised=True)
plt.show()

# %% [markdown]
# The paper reaches $\Psi = 0.9993$, slopes within 5%, and redundant slopes below 0.03.

# %%
true_slopes = {"u_xx": -2, "u_yy": -2, "u_xxxx": -1, "u_xxyy": -2, "u_yyyy": -1}
by_operator = {curve.arguments[0]: curve for curve in fit.transformations.values()}
redundant = [curve for curve in by_operator.values() if not curve.kept]

assert fit.psi >= 0.9999
assert all(abs(by_operator[name].slope / slope - 1) < 0.005 for name, slope in true_slopes.items())
assert len(redundant) == 12 and all(abs(curve.slope) < 0.001 for curve in redundant)

# %% [markdown]
# ## Figure 3a: the nonlinearity
#
# `select` drops the redundant terms, and `closed_form` turns the other curves into formulas.


# %%
def nonlinearity(u):
    return -0.9 * u - u**3


def draw_nonlinearity(fit, ax, title):
    fit.plot("Phi1", scale="own", axes=ax)
    (u,) = fit.transformations["Phi1"].at
    ax.plot(u, nonlinearity(u), "k--", label="exact")
    ax.set_title(title)
    ax.legend()


selected = fit.select()
draw_nonlinearity(selected, plt.subplots(layout="constrained")[1], "Figure 3a")
plt.show()

model = selected.closed_form()
print(model)
assert model.status == "identified"
assert score(model.to_dict(), data.attrs["equation"]).right
assert curve_error(model.to_dict(), "Phi1", nonlinearity) < 0.01

# %% [markdown]
# ## Figure 3b: 0.5% noise
#
# The frames are only 0.0001 apart, so even this noise is larger than the change between them. Take earlier
# frames, where the field changes faster, and only the true terms. The paper does not say which frames it
# took; in those, its method distorted the curve but kept the shape.
#
# `pointwise=True, accuracy=2` is the paper's method: second-order differences at each point. Without
# `pointwise`, symid filters the whole equation and removes the bias that the noise causes. Three noisy frames
# cannot show that they come from second-order stencils, so `accuracy=2` says so.

# %%
early = symid.systems.paper_swift_hohenberg(step=100)
ansatz = "u_t = Phi1(u) + a*u_xx + b*u_yy + c*u_xxxx + d*u_xxyy + e*u_yyyy"
noisy = [symid.systems.add_noise(early, 0.005, seed=seed) for seed in range(10)]
methods = {
    "the paper's method": [
        symid.fit(run, ansatz, periodic="x,y", pointwise=True, accuracy=2) for run in noisy
    ],
    "the weak form": [symid.fit(run, ansatz, periodic="x,y", accuracy=2) for run in noisy],
}

_, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, (method, fits) in zip(axes, methods.items(), strict=True):
    draw_nonlinearity(fits[0], ax, f"Figure 3b: {method}")
axes[0].set_ylim(axes[1].set_ylim(-40, 40))
plt.show()

# %% [markdown]
# Three frames settle the low orders poorly, so one draw of the noise can be far off with either method.
# The difference is bias: over ten draws, only the weak form centres on the truth.

# %%
truth = np.array(list(true_slopes.values()))
errors = {}
for method, fits in methods.items():
    slopes = np.array([[trial.transformations[name].slope for name in "abcde"] for trial in fits])
    errors[method] = np.abs(slopes.mean(axis=0) / truth - 1)
    print(f"{method}: mean {slopes.mean(axis=0).round(2)}, spread {slopes.std(axis=0).round(2)}")

assert errors["the paper's method"].min() > 0.5
assert errors["the weak form"][:2].max() < 0.10
assert errors["the weak form"][2:].max() < 0.03
