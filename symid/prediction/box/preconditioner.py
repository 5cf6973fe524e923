"""An approximate inverse of a Hessian I + G'G that is known only through products with G and G'."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from symid.prediction.dynamics import Diverged

# So many random vectors give a diagonal within a half, which is enough to precondition with it.
PROBING_VECTORS = 8

# From vectors (count, length) to their products with a matrix, (count, another length).
Product = Callable[[np.ndarray], np.ndarray]


class Preconditioner:
    """G'G is taken as a matrix of low `rank`, which holds its largest eigenvalues, plus a diagonal.

    The first is Nyström's approximation: see Z. Frangella, J. A. Tropp and M. Udell, SIAM J. Matrix Anal.
    Appl. 44, 718 (2023). The second is probed by seeded random vectors. G has so many `rows`.
    """

    def __init__(self, forward: Product, backward: Product, rows: int, rank: int) -> None:
        noise = np.random.default_rng(0).standard_normal((PROBING_VECTORS + rank, rows), np.float32)
        probes, sketch = np.split(backward(noise).astype(float), [PROBING_VECTORS])
        if not np.isfinite(sketch).all():
            raise Diverged
        scales = np.sqrt(1 + np.mean(sketch**2, axis=0))
        directions = np.linalg.qr((sketch / scales).T)[0].T / scales
        images = forward(directions.astype(np.float32))
        sizes, axes = linalg.eigh((images @ images.T).astype(float))
        is_kept = sizes > np.sqrt(np.finfo(np.float32).eps) * sizes[-1]
        images = (axes[:, is_kept] / np.sqrt(sizes[is_kept])).T.astype(np.float32) @ images
        factor = backward(images).astype(float)
        self._diagonal = 1 + np.mean((probes - noise[:PROBING_VECTORS] @ images.T @ factor) ** 2, axis=0)
        # Woodbury's identity.
        scaled = factor / self._diagonal
        root = linalg.cholesky(np.eye(len(factor)) + scaled @ factor.T, lower=True)
        self._correction = linalg.solve_triangular(root, scaled, lower=True)
        self.log_determinant = float(np.log(self._diagonal).sum() + 2 * np.log(np.diag(root)).sum())

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors / self._diagonal - vectors @ self._correction.T @ self._correction).astype(np.float32)
