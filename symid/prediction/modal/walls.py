"""The noise of the walls, which spreads to all cells, and the weighting that allows for it."""

import numpy as np

from symid.prediction.modal.profiles import SpaceColumns
from symid.prediction.modal.response import Response

# The noise is allowed for in so many courses in time, and so many patterns along the walls.
COURSES, PATTERNS = 10, 24


class WallNoise:
    """If the walls' white noise adds W e to the residuals, their covariance is I + W W'.

    Each column of W is the response to one course in time, times one pattern's amplitudes. The courses are
    those of the given series (frames, columns, variables, modes), as no others bear on those.
    """

    def __init__(self, response: Response, series: np.ndarray) -> None:
        movie, count = response.movie, len(response.split.sums)
        flat = (series / np.sqrt(np.sum(series**2, axis=(0, 2, 3), keepdims=True) + 1e-300)).reshape(
            len(series), -1
        )
        courses = np.linalg.eigh(flat @ flat.T)[1][:, -COURSES:]
        walls = np.einsum("tc,v,vw->tcvw", courses, movie.noise[:count], np.eye(count)).reshape(
            len(courses), -1, count, 1
        )
        self.responses = response.projected(response.respond(*response.from_walls(walls)))
        self.patterns = movie.wall_noise[:PATTERNS]
        by_mode = np.einsum("tcvk,tdvk->cdk", self.responses, self.responses, optimize=True)
        gram = np.einsum("cdk,pk,qk->cpdq", by_mode, self.patterns, self.patterns, optimize=True)
        self.inverse = np.linalg.inv(
            np.eye(size := len(gram) * len(self.patterns)) + gram.reshape(size, size)
        )

    def weighted(self, series: np.ndarray) -> np.ndarray:
        """The inverse covariance times series (frames, columns, variables, modes), by Woodbury's identity."""
        products = np.einsum("tcvk,tjvk->jck", self.responses, series, optimize=True) @ self.patterns.T
        amplitudes = (products.reshape(len(products), -1) @ self.inverse).reshape(
            products.shape
        ) @ self.patterns
        return series - np.einsum("tcvk,jck->tjvk", self.responses, amplitudes, optimize=True)

    def weighted_gram(self, columns: SpaceColumns) -> np.ndarray:
        weights = np.einsum("trvk,tcvk->rkc", columns.responses, self.responses, optimize=True)
        weights = (weights[..., None] * self.patterns.T[:, None]).astype(np.float32)
        cross = np.tensordot(columns.patterns, weights, ((0, 1), (0, 1))).reshape(-1, len(self.inverse))
        return columns.gram - cross @ self.inverse @ cross.T
