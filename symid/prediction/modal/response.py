"""The prediction of a movie, mode by mode, and what the best first states and source leave of it.

A mode with the eigenvalue λ obeys y' = (A - λ D) y + λ D q + f. The walls would hold it at q, and f comes
from the law's further parts. The first state and a free source enter linearly, so they are removed by
variable projection: see G. Golub and V. Pereyra, Inverse Problems 19, R1 (2003).
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import repeat

import numpy as np
import sympy
from scipy import ndimage

from symid.inference.choices import FEW
from symid.operators.rounding import ROUNDING
from symid.prediction.exponential import matrix_phi_functions
from symid.prediction.modal.binning import Movie
from symid.prediction.modal.splitting import Part, SplitLaw
from symid.symbolic.field_derivatives import derivatives_in
from symid.symbolic.numeric import compiled, value_of
from symid.symbolic.parametric import Values
from symid.symbolic.scope import TIME

# For each step, the forcing at its two ends. None stands for no forcing, in one step or in all.
Ends = Iterable[np.ndarray | None] | None


@lru_cache(maxsize=32)
def _matrices(split: SplitLaw) -> Callable[..., np.ndarray]:
    return compiled(split.constants, [*split.reactions, *split.diffusivities])


@lru_cache(maxsize=32)
def _step(entries: bytes, size: int, length: float) -> np.ndarray:
    """(3, state, state, modes): the propagator, and the responses to a forcing at each end of a step.

    The system comes as bytes, so that runs on one mesh share the result.
    """
    free, constant, ramp, _ = matrix_phi_functions(length * np.frombuffer(entries).reshape(-1, size, size))
    return np.moveaxis(np.array([free, length * (constant - ramp), length * ramp]), 1, -1).copy()


def _free_states(propagator: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
    """(count, columns, state, modes): the starts under each power of a propagator, by repeated squaring."""
    states = np.broadcast_to(starts, (1, *starts.shape[:2], propagator.shape[2]))
    while len(states) < count:
        later = np.einsum("ijk,tcjk->tcik", propagator, states[: count - len(states)])
        states, propagator = np.concatenate([states, later]), np.einsum("ijk,jlk->ilk", *[propagator] * 2)
    return states


def term_values(split: SplitLaw, part: Part, values: Values, movie: Movie) -> np.ndarray:
    """(frames, inner cells): a part's term on the samples. That of a flux is the slope on each face."""
    mesh, scope = movie.mesh, split.law.scope
    fields = {d: movie.values[:, movie.names.index(d.field)] for d in derivatives_in(part.term)}
    if part.axis is not None:
        return fields[part.term] @ mesh.differences[part.axis].T / mesh.steps[part.axis] ** 2
    known = {symbol: np.array(value) for symbol, value in values.items()}
    known |= {sympy.Symbol(name): np.array(value) for name, value in movie.controls.items()}
    known |= {sympy.Symbol(a): p[i] for a, p, i in zip(scope.space, mesh.places, mesh.indices, strict=True)}
    known |= {d: mesh.derivative(samples, d.orders[1:]) for d, samples in fields.items()}
    result = value_of(part.term, known | {sympy.Symbol(TIME): movie.times[:, None]})
    return np.broadcast_to(result, (len(movie.times), len(mesh.indices[0])))


def face_values(movie: Movie, axis: int, diffusivity: np.ndarray) -> np.ndarray:
    """The harmonic mean of the two cells at each face."""
    return 2 / (abs(movie.mesh.differences[axis]) @ (1 / diffusivity))


@dataclass(frozen=True, eq=False)
class Response:
    """A law with these constants, on the modes of a movie.

    Attributes:
        functions: Their values on each cell, face or step. A source that is left out is free.
        is_tied: Whether the hidden fields start as fixed shares of what is measured.
        forcings: The amplitudes of parts, which stay valid while the functions do.
    """

    split: SplitLaw
    movie: Movie
    values: Values
    functions: Mapping[str, np.ndarray]
    is_tied: bool
    forcings: dict = field(default_factory=dict)

    def factor(self, part: Part) -> np.ndarray:
        """(steps,): the constants of a part times its function of time."""
        number = value_of(part.factor, {symbol: np.array(value) for symbol, value in self.values.items()})
        return number * self.functions.get(part.of_time, np.ones(len(self.movie.steps)))

    @cached_property
    def _base(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A, D, and the part of D's diagonal that only stands in for a diffusivity that varies."""
        count, space = len(self.split.fields), self.split.law.scope.space
        numbers = _matrices(self.split)(*(self.values[constant] for constant in self.split.constants))
        reactions, diffusivities = np.reshape(numbers, (2, count, count)).astype(float)
        means = np.zeros(count)
        for part in (part for part in self.split.parts if part.axis is not None):
            mean = self.factor(part).mean() * np.median(self.functions[part.of_space]) / len(space)
            means[self.split.fields.index(part.field)] += mean
        return reactions, diffusivities + np.diag(means), means

    @cached_property
    def _from_resting(self) -> np.ndarray:
        """(fields, resting): a change of a resting field that the variables do not show."""
        units = np.eye(len(self.split.fields))[:, self.split.resting]
        return units - self.split.from_variables @ self.split.sums @ units

    @cached_property
    def _system(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrices (modes, state, state) and (modes, state, variables) of the state and of q.

        The state has the fields, and then the q of each resting field, which the data does not give.
        """
        (reactions, diffusivities, _), resting = self._base, self.split.resting
        rates = self.movie.mesh.spectrum[0][:, None, None] * diffusivities
        by_walls = np.concatenate([rates, reactions[resting] + 0 * rates[:, :1]], axis=1)
        by_fields = np.concatenate([reactions - rates, 0 * by_walls[:, : len(resting)]], axis=1)
        return np.concatenate(
            [by_fields, by_walls @ self._from_resting], 2
        ), by_walls @ self.split.from_variables

    @cached_property
    def _steps(self) -> dict[float, np.ndarray]:
        """The matrices of a step, by its length."""
        entries = self._system[0].tobytes()
        return {length: _step(entries, self.size, length) for length in np.unique(self.movie.steps).tolist()}

    @property
    def size(self) -> int:
        """Of the state of one mode."""
        return len(self.split.fields) + len(self.split.resting)

    def _states(self, starts: np.ndarray, ends: Ends, modes: np.ndarray | slice = slice(None)) -> np.ndarray:
        steps = {length: matrices[..., modes] for length, matrices in self._steps.items()}
        state, states, lengths = starts, [starts], self.movie.steps.tolist()
        drives: Iterable[np.ndarray | None]
        if ends is None and len(steps) == 1:
            return _free_states(steps[lengths[0]][0], starts, len(lengths) + 1)[
                :, :, : len(self.split.fields)
            ]
        if isinstance(ends, np.ndarray) and len(steps) == 1:
            drives = np.einsum("eijk,tecjk->tcik", steps[lengths[0]][1:], ends)
        else:
            drives = (
                None if forcing is None else np.einsum("eijk,ecjk->cik", steps[length][1:], forcing)
                for length, forcing in zip(lengths, repeat(None) if ends is None else ends, strict=False)
            )
        for length, drive in zip(lengths, drives, strict=False):
            state = np.einsum("ijk,cjk->cik", steps[length][0], state)
            states.append(state := state if drive is None else state + drive)
        states[0] = np.broadcast_to(starts, state.shape)
        return np.array(states)[:, :, : len(self.split.fields)]

    def respond(self, starts: np.ndarray, ends: Ends, modes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(frames, columns, variables, modes): the variables in units of their noise.

        `starts` (columns, state, modes) are the first states, and `ends` (steps, 2, columns, state, modes)
        the forcing at both ends of each step, which is linear between them. Both are broadcast.
        """
        sums = self.split.sums / self.movie.noise[: len(self.split.sums), None]
        return sums @ self._states(starts, ends, modes)

    def at_ends(self, part: Part, series: np.ndarray) -> np.ndarray:
        """(steps, 2, columns, state, modes): the forcing by a part whose term is (frames, columns, modes)."""
        ends = np.stack([series[:-1], series[1:]], axis=1) * self.factor(part)[:, None, None, None]
        return ends[:, :, :, None] * np.eye(self.size)[self.split.fields.index(part.field), :, None]

    def amplitudes(self, part: Part, movie: Movie) -> np.ndarray:
        """(frames, modes): those of a part's term times its function of space."""
        key = part, id(movie), *(self.values[c] for c in self.split.constants if part.term.has(c))
        if key in self.forcings:
            return self.forcings[key]
        mesh, values = movie.mesh, term_values(self.split, part, self.values, movie)
        if part.axis is not None:
            given, is_on_faces = self.functions[part.of_space], self.split.is_on_faces(part.of_space)
            fluxes = values * (given if is_on_faces else face_values(movie, part.axis, given))
            values = -(fluxes @ mesh.differences[part.axis])[:, mesh.is_inner]
        elif part.of_space:
            values = values * self.functions[part.of_space][mesh.is_inner]
        amplitudes = values @ mesh.spectrum[1]
        if movie is self.movie or movie is self.movie.denoised:
            self.forcings[key] = amplitudes
        return amplitudes

    def _is_free(self, part: Part) -> bool:
        return bool(part.of_space) and part.of_space not in self.functions

    @cached_property
    def _shares(self) -> np.ndarray:
        """(resting, variables): each one's first state as a share of its sum, or of the first variable."""
        owners = np.eye(len(self.split.sums))[np.argmax(self.split.sums[:, self.split.resting] != 0, axis=0)]
        return np.array([self.values[share] for share in self.split.shares])[:, None] * owners

    def _free_inputs(self) -> Iterator[tuple[np.ndarray, Ends]]:
        """The arguments of `respond` for a unit of each free amplitude: the first states, and any source."""
        count, tied = len(self.split.fields), self.split.from_variables + self._from_resting @ self._shares
        starts = np.pad(tied.T if self.is_tied else np.eye(count), ((0, 0), (0, self.size - count)))
        yield starts[..., None], None
        if free := list(filter(self._is_free, self.split.parts)):
            series = (term_values(self.split, part, self.values, self.movie)[:, :1, None] for part in free)
            yield np.zeros((1, self.size, 1)), np.sum(list(map(self.at_ends, free, series)), axis=0)

    @cached_property
    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        """The responses (frames, columns, variables, modes) to the free amplitudes, and the inverse Gram."""
        responses = np.concatenate([self.respond(*inputs) for inputs in self._free_inputs()], axis=1)
        gram = np.einsum("tcvk,tdvk->kcd", responses, responses)
        # The ridge keeps amplitudes finite whose responses are alike.
        ridge = np.eye(gram.shape[1]) * (ROUNDING * gram + np.finfo(float).tiny ** 0.5)
        return responses, np.linalg.inv(gram + ridge)

    def free_amplitudes(self, series: np.ndarray, modes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(columns, free, modes): the first states, and last any source, that come nearest to some series."""
        responses, inverse = self._linear
        products = np.einsum("tdvk,tcvk->cdk", responses[..., modes], series)
        return np.einsum("ked,cdk->cek", inverse[modes], products)

    def projected(self, series: np.ndarray, modes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What the free amplitudes leave of series (frames, columns, variables, modes)."""
        amplitudes = self.free_amplitudes(series, modes)
        return series - np.einsum("tdvk,cdk->tcvk", self._linear[0][..., modes], amplitudes)

    def from_walls(self, walls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the forcing of `respond` for the q of (frames, columns, variables, modes)."""
        forcing = np.einsum("ksv,tcvk->tcsk", self._system[1], walls)
        starts = np.pad(self._shares @ walls[0], ((0, 0), (len(self.split.fields), 0), (0, 0)))
        return starts, np.stack([forcing[:-1], forcing[1:]], axis=1)

    def _known_inputs(self, movie: Movie) -> tuple[np.ndarray, np.ndarray]:
        split, count = self.split, len(self.split.sums)
        inner, walls = (amplitudes[:, None, :count] for amplitudes in movie.amplitudes)
        starts, ends = self.from_walls(walls)
        for place in np.flatnonzero(means := self._base[2]):
            laplacian = split.from_variables[place] @ (walls - inner) * movie.mesh.spectrum[0]
            ends -= self.at_ends(
                Part(split.fields[place], sympy.S.One, sympy.S.One), means[place] * laplacian
            )
        for part in (part for part in split.parts if not self._is_free(part)):
            ends += self.at_ends(part, self.amplitudes(part, movie)[:, None])
        return starts, ends

    def unforced(self, movie: Movie) -> np.ndarray:
        """(frames, 1, variables, modes): a movie on this mesh, less what the walls and the parts make."""
        inner = (movie.amplitudes[0] / movie.noise[:, None])[:, None, : len(self.split.sums)]
        return inner - self.respond(*self._known_inputs(movie))

    def fields(self, movie: Movie) -> np.ndarray:
        """(frames, fields, inner cells): those that come nearest to a movie on this mesh."""
        units = np.concatenate([self._states(*inputs) for inputs in self._free_inputs()], axis=1)
        free = np.einsum("tdfk,dk->tfk", units, self.free_amplitudes(self.unforced(movie))[0])
        return (self._states(*self._known_inputs(movie))[:, 0] + free) @ movie.mesh.spectrum[1].T

    @cached_property
    def guide(self) -> Movie:
        """The prediction between smooth walls, without the modes that hold only noise.

        It depends on the inner samples only through the free amplitudes, which the residuals are free of.
        """
        smooth, count = self.movie.between_smooth_walls, len(self.split.sums)
        forced = self.respond(*self._known_inputs(smooth))
        unforced = (self.movie.amplitudes[0] / self.movie.noise[:, None])[:, None, :count] - forced
        fitted = (unforced - self.projected(unforced))[:, 0]
        powers = np.sum(fitted**2, axis=(0, 1)) / self._linear[0].shape[1]
        gains = 1 - 2 / np.maximum(np.maximum(powers, ndimage.uniform_filter1d(powers, FEW)), 2)
        amplitudes = gains * fitted + forced[:, 0]
        values = smooth.values.copy()
        values[:, :count, smooth.mesh.is_inner] = (
            smooth.noise[:count, None] * amplitudes @ smooth.mesh.spectrum[1].T
        )
        return smooth.with_values(values)

    def residuals(self, movie: Movie) -> np.ndarray:
        """(frames, variables, modes): the errors of prediction of a movie on this mesh, over its noise."""
        return self.projected(self.unforced(movie))[:, 0]
