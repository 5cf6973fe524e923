# %% [markdown]
# # A flow from a PIV movie
#
# Particle image velocimetry gives two velocity components in a window of a flow, with noise and without the
# pressure. Here the movie is cut from simulated turbulence in a thin layer, with a viscosity of 0.02 and a
# drag of 0.1. For your own, pass its file, or its folder of tables, in the place of `movie`.

# %%
import matplotlib.pyplot as plt

import symid
from symid import systems

window = systems.navier_stokes(points=96).isel(x=slice(60), y=slice(56))
movie = systems.add_noise(window, 0.1)

# %% [markdown]
# ## Find the law
#
# No option is needed. The data shows that u and v have no divergence, so symid takes them as one vector, and
# tries the terms that no rotation changes.

# %%
model = symid.discover(movie)
print(model)

assert model.status == "identified"
assert model.intervals["u_t: u_xx"][0] < 0.02 < model.intervals["u_t: u_xx"][1]

# %% [markdown]
# ## Name the constants
#
# A declared ansatz gives the numbers your own names. `p` is not in the data, so it is eliminated.

# %%
ansatz = "V_t = -dot(V, grad(V)) + nu*laplacian(V) - alpha*V - grad(p); div(V) = 0"
named = symid.discover(movie, ansatz, vectors={"V": ["u", "v"]})
print(named.parameters)

assert abs(named.parameters["nu"] / 0.02 - 1) < 0.03

# %% [markdown]
# ## Check it, and look at the pressure
#
# The forecast takes the edges of the window from the movie. The pressure is that which balances the law, over
# the density. It is known up to a constant in each frame.

# %%
check = named.validate(movie)
print(check)
check.plot()
symid.plots.plot_field(named.pressure(movie), at={"t": 2.0})
plt.show()

assert check.status == "agrees"
