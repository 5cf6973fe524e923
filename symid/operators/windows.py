"""Smooth windows along one axis, and the choice of their width from the data's spectrum.

Filtering both sides of an equation with the same window leaves it exact, whatever the window.
The width only decides how much noise and how much signal pass.
"""

import numpy as np
from scipy.fft import rfft

from symid.operators.band import Band

# The window (1 - s**2)**8 is close to a Gaussian, and its spectrum still falls fast after four derivatives.
WINDOW_POWER = 8
HALF_SUPPORT_PER_WIDTH = np.sqrt(2 * WINDOW_POWER + 3)
# Lines averaged into a spectrum. More would hardly sharpen the place where it meets the noise.
SPECTRUM_LINES = 192
# The signal's band ends where the total power falls to this multiple of the floor.
BAND_EDGE_RATIO = 2.0
# Noise alone never reaches this multiple of the floor. A line with less of the peak may be mere hum.
LINE_RATIO, LINE_SHARE = 30.0, 0.05


def window_matrix(size: int, inside: range, width: float, stride: int, taper: int, periodic: bool) -> Band:
    """Return a row for each window of standard deviation `width` cells, every `stride` cells of `inside`.

    Width 0 picks single points. On a bounded axis the windows run right up to the ends of `inside`,
    where they fade to the power `taper`, so that derivatives up to that order meet no step.
    """
    count = max(1, round(len(inside) / stride))
    centres = np.floor(inside.start + (np.arange(count) + 0.5) * len(inside) / count).astype(int)
    half = int(width * HALF_SUPPORT_PER_WIDTH)
    offsets = np.arange(-half, half + 1)
    shape = (1 - (offsets / (width * HALF_SUPPORT_PER_WIDTH)) ** 2) ** WINDOW_POWER if width else np.ones(1)
    columns = centres[:, None] + offsets
    weights = np.broadcast_to(shape / shape.sum(), columns.shape)
    if width and not periodic:
        to_start, to_end = np.maximum(columns - inside.start + 1, 0), np.maximum(inside.stop - columns, 0)
        # At this length the fade's own derivatives stay about as small as the window's.
        fade = width * np.sqrt(taper)
        weights = weights * (np.tanh(to_start / fade) * np.tanh(to_end / fade)) ** taper
    return Band(centres, -half, weights, size, periodic)


def signal_band(values: np.ndarray, axis: int, floor: float) -> float:
    """Return the wavenumber, in radians per cell, beyond which the power along `axis` is under the floor.

    `floor` is a variance: white noise of that variance has that power at every wavenumber. Power at
    the grid scale is never signal, so it raises the floor.
    """
    lines = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
    usable, is_missing = np.arange(len(lines)), np.isnan(lines)
    if is_missing.any():
        # The rim of a hole would look like fine detail: take whole lines if there are enough, or bridge it.
        first, *_, last = np.flatnonzero(~is_missing.all(axis=0)).repeat(2)
        lines, is_missing = lines[:, first : last + 1], is_missing[:, first : last + 1]
        shares = is_missing.mean(axis=1)
        usable = np.flatnonzero(shares <= min(np.median(shares), np.nextafter(1, 0)))
    taken = usable[np.linspace(0, len(usable) - 1, min(len(usable), SPECTRUM_LINES)).astype(int)]
    lines = lines[taken]
    for index in np.flatnonzero(is_missing[taken].any(axis=1)):
        known = np.flatnonzero(~np.isnan(lines[index]))
        lines[index] = np.interp(np.arange(lines.shape[1]), known, lines[index, known])
    if (size := lines.shape[1]) < 2:
        return np.pi
    taper = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    lines -= lines.mean(axis=1, keepdims=True)
    lines = np.vstack([lines.real, lines.imag]) if np.iscomplexobj(lines) else lines
    spectra = rfft(lines * taper)[:, 1:]
    power = np.mean(spectra.real**2 + spectra.imag**2, axis=0) / np.sum(taper**2)
    floor = max(floor, float(np.median(power[-max(1, len(power) // 4) :])), np.finfo(float).tiny)
    # Summed evidence, so that one lucky bin far out in the noise does not extend the band.
    evidence = np.log(np.maximum(power / floor, 1 / BAND_EDGE_RATIO) / BAND_EDGE_RATIO)
    # A record of many periods has nothing below its lines, so the sum starts at the last strong one.
    strong = np.flatnonzero(power > max(LINE_RATIO * floor, LINE_SHARE * power.max()))
    start = strong[-1] if len(strong) else 0
    return float(2 * np.pi * (start + np.argmax(np.cumsum(evidence[start:])) + 1.5) / size)
