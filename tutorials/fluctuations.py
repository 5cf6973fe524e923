# %% [markdown]
# # A rough interface, and a cloud of particles
#
# Some systems move by chance, and not only their record. Here an interface grows by the equation of Kardar,
# Parisi and Zhang, $u_t = u_{xx} + 0.5 u_x^2$, under a random force of strength 0.5. A camera adds noise.

# %%
import matplotlib.pyplot as plt

import symid
from symid import systems

movie = systems.add_noise(systems.interface(nonlinearity=0.5), 0.02)
model = symid.discover(movie)
print(model)

force = model.to_dict()["equations"][0]["random_force"]
assert set(model.terms) == {"u_xx", "u_x**2"} and abs(force["strength"] / 0.5 - 1) < 0.05

# %% [markdown]
# ## Check what can be checked
#
# No simulation repeats the record, so the check compares short forecasts, structure factors and correlation
# times with those of the model's own runs.

# %%
check = model.validate(movie)
print(check)
check.plot()
plt.show()

assert check.status == "agrees"

# %% [markdown]
# ## From tracks to the law of their density
#
# The table has a row for each particle in each frame, as trackpy writes it. The particles diffuse with D = 1
# and drift at a speed of 0.5. Each position has an error of about half a step.

# %%
tracks = systems.tracks(localisation=0.2)
cloud = symid.discover(tracks, "u_t = D*u_xx - c*u_x")
print(cloud)

assert abs(cloud.parameters["D"] - 1) < 0.04 and abs(cloud.parameters["c"] - 0.5) < 0.03
