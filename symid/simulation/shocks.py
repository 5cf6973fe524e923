"""The derivative of a flux that may jump: fifth-order WENO with Lax-Friedrichs splitting."""

import numpy as np

GHOST_POINTS = 3
# Variations below this share of the flux's range count as smooth.
_SMOOTH = 1e-3


def flux_differences(flux: np.ndarray, values: np.ndarray, speed: float) -> np.ndarray:
    """h dF/dx along the first axis, for the equation u_t = dF/dx with |F'(u)| <= speed.

    `flux` and `values` have GHOST_POINTS more points at each end than the result.
    """
    leftward, rightward = (flux + speed * values) / 2, (flux - speed * values) / 2
    floor = (_SMOOTH * (speed * np.ptp(values) or 1.0)) ** 2
    faces = _upwind_faces(np.stack([rightward[:-1], leftward[:0:-1]], axis=1), floor)
    return np.diff(faces[:, 0] + faces[::-1, 1], axis=0)


def _upwind_faces(flux: np.ndarray, floor: float) -> np.ndarray:
    """The flux half a cell past the middle of each five points, by Jiang and Shu's weights."""
    a, b, c, d, e = (flux[start : len(flux) - 4 + start] for start in range(5))
    bend = 13 / 12 * np.diff(flux, 2, axis=0) ** 2 + floor
    far = 0.1 / (bend[:-2] + (a - 4 * b + 3 * c) ** 2 / 4) ** 2
    middle = 0.6 / (bend[1:-1] + (b - d) ** 2 / 4) ** 2
    near = 0.3 / (bend[2:] + (3 * c - 4 * d + e) ** 2 / 4) ** 2
    blend = far * (2 * a - 7 * b + 11 * c) + middle * (5 * c - b + 2 * d) + near * (2 * c + 5 * d - e)
    return blend / (6 * (far + middle + near))
