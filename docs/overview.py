"""Draws overview.png, the README's picture, from generated data."""

from io import BytesIO
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import symid

# Noise compresses badly, and a short palette keeps the file small.
COLOURS = 96

data = symid.systems.add_noise(symid.systems.kuramoto_sivashinsky(duration=60, frames=121, points=128), 0.2)
model = symid.discover(data)
simulated = model.validate(data).simulated

figure, axes = plt.subplots(1, 2, figsize=(9, 2.7), layout="constrained")
symid.plots.plot_field(data, ax=axes[0], vmin=-3, vmax=3).set_title("Data with 20% noise")
symid.plots.plot_field(simulated, ax=axes[1], vmin=-3, vmax=3).set_title("The equation found, re-simulated")
figure.suptitle(f"${model.latex()}$   ({model.status})")
figure.savefig(picture := BytesIO(), dpi=90)
small = Image.open(picture).convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)
small.save(Path(__file__).with_suffix(".png"), optimize=True)
