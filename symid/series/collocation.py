"""The steps of an ordinary differential equation by Radau collocation, linearised about a trajectory.

Over a step of length h from the state x, the stages X obey X = x + h a (f(X) + ξ), and the last is the next
state x'. The defect ξ is the constant rate that the law lacks on that step. The stages are eliminated, so
that ξ is linear in the errors of x and x' and in any change of f. All steps are handled at once.
See Hairer and Wanner, Solving Ordinary Differential Equations II, section IV.5.
"""

import numpy as np


class Steps:
    """ξ = defects + ends @ δx' - starts @ δx - weights · δf, for changes δ of the trajectory and the law.

    Args:
        states, stages: (steps + 1, n) and (steps, s, n), the trajectory, which need not obey the law.
        rates, jacobian: (steps, s, n) and (steps, s, n, n), the law and its slopes at the stages.
        is_linked: (steps,). The other steps have no defect, whatever happens.

    Attributes:
        starts, ends: (steps, n, n).
        weights: (steps, n, s, n), by which each stage's rates count.
        log_volume: Of the map from the defects to the next states.
    """

    def __init__(
        self,
        tableau: np.ndarray,
        durations: np.ndarray,
        is_linked: np.ndarray,
        states: np.ndarray,
        stages: np.ndarray,
        rates: np.ndarray,
        jacobian: np.ndarray,
    ) -> None:
        count, s, n = stages.shape
        self._stages, self._quadrature = stages, durations[:, None, None] * tableau
        self._is_linked = linked = is_linked[:, None, None]
        coupling = (
            self._quadrature[:, :, None, :, None] * (linked[..., None] * jacobian).swapaxes(1, 2)[:, None]
        )
        self._inverse = np.linalg.inv(np.eye(s * n) - coupling.reshape(count, s * n, s * n))
        self._unmet = states[:-1, None] + self._quadrature @ rates - stages
        last = self._inverse[:, -n:].reshape(count, n, s, n)
        forcing = self._quadrature.swapaxes(1, 2)[:, None] @ last
        response = forcing.sum(axis=2)
        self.ends = linked * np.linalg.inv(response)
        self.starts = self.ends @ last.sum(axis=2)
        self.weights = (self.ends @ forcing.reshape(count, n, s * n)).reshape(count, n, s, n)
        reached = stages[:, -1] + (self._inverse[:, -n:] @ self._unmet.reshape(count, -1, 1))[..., 0]
        self.defects = (self.ends @ (states[1:] - reached)[..., None])[..., 0]
        self.log_volume = float(np.linalg.slogdet(response[is_linked])[1].sum())

    def of_states(self, changes: np.ndarray) -> np.ndarray:
        """What changes (steps + 1, n, k) of the states add to the defects (steps, n, k)."""
        return self.ends @ changes[1:] - self.starts @ changes[:-1]

    def to_states(self, multipliers: np.ndarray) -> np.ndarray:
        """The transpose of `of_states`."""
        result = np.zeros((len(multipliers) + 1, *multipliers.shape[1:]))
        result[1:] = self.ends.swapaxes(1, 2) @ multipliers
        result[:-1] -= self.starts.swapaxes(1, 2) @ multipliers
        return result

    def of_rates(self, changes: np.ndarray) -> np.ndarray:
        """What changes (steps, s, n, k) of the rates take off the defects (steps, n, k)."""
        count, n = self.defects.shape
        return self.weights.reshape(count, n, -1) @ changes.reshape(count, changes.shape[1] * n, -1)

    def moved_stages(self, of_states: np.ndarray, of_rates: np.ndarray) -> np.ndarray:
        """The stages after a Newton step, for changes (steps + 1, n) and (steps, s, n) with the defects."""
        pushed = self._is_linked * (self._unmet + of_states[:-1, None] + self._quadrature @ of_rates)
        return self._stages + (self._inverse @ pushed.reshape(len(pushed), -1, 1)).reshape(pushed.shape)
