"""Draws overview.png, the README's picture, from the scratch assay of Jin et al. (2016) in SYMID_DATA."""

import os
from pathlib import Path

import matplotlib.pyplot as plt

import symid

path = Path(os.environ["SYMID_DATA"], "scratch", "CellDensity_14.csv")
dishes = symid.as_runs(path, units="x=µm,t=h,u=cells/µm²")
law = "u_t = D*diff(u/K*u_x, x) + r*u*(1 - u/K)"
model = symid.discover(dishes, law, boundary="neumann")
print(model)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained", width_ratios=(3, 2))
for time, colour in zip(dishes[0].t.values, plt.cm.viridis([0, 0.25, 0.5, 0.7, 0.85]), strict=True):
    fitted = model.reconstructions[0].u.interp(t=time)
    left.plot(dishes[0].x, dishes[0].u.sel(t=time), ".", color=colour)
    left.plot(fitted.x, fitted, color=colour, label=f"{time:g} h")
left.set(xlabel="x (µm)", ylabel="u (cells/µm²)", title="Counted cells, and the fitted law")
left.ticklabel_format(axis="y", scilimits=(0, 0))
left.legend(fontsize="x-small", loc="lower left", ncols=2)
model.plot(axes=right)
right.set_title("The growth rate, with its 95% band")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)
