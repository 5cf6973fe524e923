"""An unknown function of space or of time: its nodes, and how the prediction depends on their values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from operator import add

import numpy as np
import sympy
from scipy import sparse

from symid.inference.choices import NEGLIGIBLE_SHARE
from symid.observation.choices import MOST_VALUES
from symid.prediction.modal.binning import Movie
from symid.prediction.modal.mesh import neighbour_differences
from symid.prediction.modal.response import Response, face_values, term_values
from symid.prediction.modal.splitting import Part, SplitLaw
from symid.prediction.regression import gram_of
from symid.symbolic.scope import TIME


@dataclass(frozen=True, eq=False)
class Nodes:
    """Where a function has its values: on the cells along its axes, on their faces, or amid each time step.

    The unknowns of a diffusivity are its logarithms, which keeps it positive.
    """

    split: SplitLaw
    movie: Movie
    name: str

    @property
    def axes(self) -> tuple[str, ...]:
        """In the order of the arrays."""
        return tuple(a for a in self.split.law.scope.array_axes if a in self.split.functions[self.name])

    @property
    def _is_staggered(self) -> bool:
        return self.axes == (TIME,) or self.split.is_on_faces(self.name)

    @property
    def places(self) -> list[np.ndarray]:
        along = dict(
            zip(self.split.law.scope.array_axes, (self.movie.times, *self.movie.mesh.places), strict=True)
        )
        return [(p[1:] + p[:-1]) / 2 if self._is_staggered else p for p in map(along.__getitem__, self.axes)]

    @cached_property
    def is_node(self) -> np.ndarray:
        """For each point of the grid of `places`."""
        is_known = np.ones(len(self.movie.times), bool) if self.axes == (TIME,) else self.movie.mesh.is_known
        if self._is_staggered:
            return is_known[1:] & is_known[:-1]
        others = tuple(n for n, axis in enumerate(self.split.law.scope.space) if axis not in self.axes)
        return np.asarray(is_known.any(axis=others))

    @cached_property
    def owners(self) -> np.ndarray:
        """The node of each known cell, face or step."""
        if self._is_staggered:
            return np.arange(self.is_node.sum())
        numbers = np.cumsum(self.is_node).reshape(self.is_node.shape) - 1
        cells, space = np.nonzero(self.movie.mesh.is_known), self.split.law.scope.space
        return numbers[tuple(cells[space.index(axis)] for axis in self.axes)]

    @cached_property
    def differences(self) -> sparse.csr_array:
        """(pairs of neighbours, nodes)."""
        along = [neighbour_differences(self.is_node, axis) for axis in range(len(self.axes))]
        return sparse.vstack(along, format="csr")

    def values(self, unknowns: np.ndarray) -> np.ndarray:
        return np.exp(unknowns) if self.split.is_diffusivity(self.name) else unknowns


class SpaceColumns:
    """The derivatives of the projected prediction by the unknowns of a function of space.

    The terms that it multiplies have few courses in time. So the columns are sums over those of a response
    (frames, variables, modes) times a pattern (modes, nodes), and are never written out.
    """

    def __init__(self, response: Response, nodes: Nodes) -> None:
        self.response, self.nodes, self.movie = response, nodes, response.movie.denoised
        parts = sorted((p for p in response.split.parts if p.of_space == nodes.name), key=self._kind)
        courses = [course for _, alike in groupby(parts, self._kind) for course in self._courses(list(alike))]
        self.responses = response.projected(np.concatenate([series for series, _ in courses], axis=1))
        self.patterns = np.array([pattern for _, pattern in courses])

    @staticmethod
    def _kind(part: Part) -> tuple[str, str]:
        return part.field, part.of_time

    def _slopes(self, part: Part, term: np.ndarray) -> sparse.csr_array:
        """(known cells, cells or faces): the derivative of the forcing by the unknown on each."""
        mesh = self.movie.mesh
        if part.axis is None:
            return sparse.diags_array(np.nan_to_num(mesh.on_grid(term)[mesh.is_known]), format="csr")
        diffusivity, across = self.response.functions[part.of_space], mesh.differences[part.axis]
        if self.response.split.is_on_faces(part.of_space):
            return -(across.T @ sparse.diags_array(term * diffusivity))
        weights = term * face_values(self.movie, part.axis, diffusivity) ** 2 / 2
        return -(across.T @ sparse.diags_array(weights) @ abs(across) @ sparse.diags_array(1 / diffusivity))

    def _courses(self, parts: list[Part]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        response, mesh, owners = self.response, self.movie.mesh, self.nodes.owners
        plain = [part._replace(of_time="") for part in parts]
        terms = [
            response.factor(p)[0] * term_values(response.split, p, response.values, self.movie) for p in plain
        ]
        joined, modes = np.hstack(terms), mesh.spectrum[1]
        powers, courses = np.linalg.eigh(joined @ joined.T)
        gather = sparse.eye_array(owners.max() + 1, format="csr")[owners]
        count = min(
            np.sum(powers > NEGLIGIBLE_SHARE**2 * powers[-1]), MOST_VALUES // (len(modes) * gather.shape[1])
        )
        courses, rest = courses[:, -count:], np.zeros((1, response.size, 1))
        series = response.respond(
            rest, response.at_ends(parts[0]._replace(factor=sympy.S.One), courses[..., None])
        )
        for number, course in enumerate(courses.T):
            slopes = reduce(
                add, (self._slopes(p, course @ term) for p, term in zip(parts, terms, strict=True))
            )
            yield (
                series[:, [number]],
                ((slopes.tocsr()[mesh.is_inner] @ gather).T @ modes).T.astype(np.float32),
            )

    @cached_property
    def gram(self) -> np.ndarray:
        powers, axes = np.linalg.eigh(np.einsum("tcvk,tdvk->kcd", self.responses, self.responses))
        roots = (axes * np.sqrt(powers.clip(0))[:, None]).swapaxes(1, 2).astype(np.float32)
        return gram_of((roots @ self.patterns.swapaxes(0, 1)).reshape(-1, self.patterns.shape[2]))

    def products(self, series: np.ndarray) -> np.ndarray:
        """(nodes, columns): with series (frames, columns, variables, modes)."""
        weights = np.einsum("trvk,tcvk->rkc", self.responses, series, optimize=True)
        return np.tensordot(self.patterns, weights.astype(np.float32), ((0, 1), (0, 1))).astype(float)


class TimeColumns:
    """The same for a function of time, on the modes that it drives most."""

    def __init__(self, response: Response, nodes: Nodes) -> None:
        movie, count = response.movie.denoised, len(nodes.owners)
        source = response.free_amplitudes(response.unforced(movie))[0, -1]
        ends = reduce(
            add,
            (
                response.at_ends(part._replace(of_time=""), self._amplitudes(response, part, source)[:, None])
                for part in response.split.parts
                if part.of_time == nodes.name
            ),
        )
        self.modes = np.argsort(-np.sum(ends**2, axis=(0, 1, 2, 3)))[: MOST_VALUES // (10 * count**2)]
        pulses = (
            step[..., self.modes] * unit[:, None, None]
            for step, unit in zip(ends, np.eye(count), strict=True)
        )
        series = response.respond(np.zeros((1, response.size, 1)), pulses, self.modes)
        self.rows = np.moveaxis(response.projected(series, self.modes), 1, -1).reshape(-1, count)
        self.gram = self.rows.T @ self.rows

    @staticmethod
    def _amplitudes(response: Response, part: Part, source: np.ndarray) -> np.ndarray:
        movie = response.movie.denoised
        if not part.of_space:
            return response.amplitudes(part, movie)
        return term_values(response.split, part, response.values, movie)[:, :1] * source

    def products(self, series: np.ndarray) -> np.ndarray:
        return self.rows.T @ np.moveaxis(series[..., self.modes], 1, -1).reshape(len(self.rows), -1)


def columns_of(response: Response, nodes: Nodes) -> SpaceColumns | TimeColumns:
    return (TimeColumns if nodes.axes == (TIME,) else SpaceColumns)(response, nodes)
