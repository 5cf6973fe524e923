"""Runs of data as blocks.

A few tiles stay in memory for planning; all are visited once for the final Gram.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Self

import numpy as np
import sympy
import xarray as xr

from symid.ansatz.leaves import Leaf, leaves_in
from symid.assembly.block import Block
from symid.assembly.integrands import plain_value
from symid.assembly.lowering import Feature, Integrand
from symid.assembly.plan import Demand, Grid, Plan, make_plan
from symid.assembly.propagation import Propagation
from symid.assembly.tiles import Tile, grid_of, read_fields, telling_tiles, tiles_of
from symid.data.noise import Noise, estimate_noise
from symid.errors import InputError
from symid.regression.gram import Gram

# Each worker holds one tile, so this many keep the peak memory under a gigabyte.
MAX_WORKERS = 2
# Few enough Grams for a worker to hold at once, and enough to keep the tree of sums shallow.
TREE_BRANCHES = 16
# The extremes of a million noisy values lie about this many deviations beyond the true ones.
NOISE_REACH = 4.0
# In shares of a field's spread. What is left of it counts as a systematic error.
NO_NOISE = 1e-6
# A window that touches a hole is lost. Windows narrow, step by step, until this share of the data keeps one.
KEPT_BESIDE_HOLES, NARROWING, NARROWINGS = 0.4, 0.7, 5


@dataclass(frozen=True)
class Run:
    """One recording: the tiles that were read for planning, those that wait, and its noise."""

    data: xr.Dataset
    periodic: tuple[str, ...]
    read: tuple[tuple[Grid, dict[str, np.ndarray]], ...]
    waiting: tuple[Tile, ...]
    noise: Mapping[str, Noise]
    changes: Counter[str]

    @classmethod
    def of(cls, data: xr.Dataset, axes: tuple[str, ...], periodic: tuple[str, ...]) -> Self:
        tiles = tiles_of(data, axes)
        chosen = telling_tiles(data, tiles)
        grids = [grid_of(data, tiles[index], periodic) for index in chosen]
        contents = [
            read_fields(data.isel(tiles[index]), grid) for index, grid in zip(chosen, grids, strict=True)
        ]
        read = tuple((grid, fields) for grid, (fields, _) in zip(grids, contents, strict=True))
        grid, fields = read[0]
        for name, values in fields.items():
            if np.isnan(values).all():
                raise InputError(f"The field {name} holds nothing but NaN.")
        uneven = [None if step else points for points, step in zip(grid.points, grid.steps, strict=True)]
        noise = {name: estimate_noise(values, uneven) for name, values in fields.items()}
        waiting = tuple(tile for index, tile in enumerate(tiles) if index not in chosen)
        return cls(data, periodic, read, waiting, noise, sum((count for _, count in contents), Counter()))

    def without_negligible_noise(self) -> Self:
        """Noise near the rounding error is no noise, and following it would only cost time."""
        fields = self.read[0][1]
        if all(noise.std < NO_NOISE * np.nanstd(fields[name]) for name, noise in self.noise.items()):
            return self.with_white_noise(0)
        return self

    def with_white_noise(self, factor: float) -> Self:
        """The same run with plain noise of `factor` times the variance."""
        white = ((1.0,),) * len(self.read[0][0].names)
        return replace(
            self, noise={name: Noise(noise.variance * factor, white) for name, noise in self.noise.items()}
        )


def _tile_gram(
    part: xr.Dataset,
    grid: Grid,
    plan: Plan,
    features: Sequence[Feature],
    weights: Mapping[str, float],
    pilot: np.ndarray,
) -> Gram:
    return Propagation(Block(grid, read_fields(part, grid)[0], plan)).gram(features, weights, pilot)


def _total(*grams: Gram) -> Gram:
    return reduce(add, grams)


def _on_dask(job: Callable[..., Gram], tiles: list[tuple]) -> Iterable[Gram]:
    """Workers add the Grams up in a fixed tree, so that one comes back, whatever the number of tiles."""
    import dask

    shared = dask.delayed(job)
    level = [shared(part, *[dask.delayed(r, traverse=False) for r in rest]) for part, *rest in tiles]
    while len(level) > 1:
        level = [
            dask.delayed(_total)(*level[i : i + TREE_BRANCHES]) for i in range(0, len(level), TREE_BRANCHES)
        ]
    return dask.compute(*level)


def _on_threads(job: Callable[..., Gram], tiles: list[tuple]) -> Iterable[Gram]:
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, MAX_WORKERS)
    pool = ThreadPoolExecutor(max(workers - 1, 1))
    try:
        with threadpool_limits(1):
            # This thread takes its turn too, as only it can reuse the memory that planning has freed.
            others = {i: pool.submit(job, *tile) for i, tile in enumerate(tiles) if i % workers}
            # disable=None shows the bar only in a terminal.
            for index, tile in enumerate(tqdm(tiles, "Fitting", leave=False, unit="block", disable=None)):
                yield others.pop(index).result() if index in others else job(*tile)
    finally:
        pool.shutdown(cancel_futures=True)


class Survey:
    """The runs, each with a plan that meets the demand."""

    def __init__(self, runs: Sequence[Run], demand: Demand) -> None:
        self.runs = runs
        for _ in range(NARROWINGS):
            self.demand, self.plans = demand, [make_plan(*run.read[0], run.noise, demand) for run in runs]
            blocks = [
                Block(*tile, plan) for run, plan in zip(runs, self.plans, strict=True) for tile in run.read
            ]
            if all(block.row_mask.mean() >= KEPT_BESIDE_HOLES * (1 - block.holes.mean()) for block in blocks):
                break
            demand = replace(demand, stretch=demand.stretch * NARROWING)
        self.blocks = [Propagation(block) for block in blocks]
        self.rows = sum(int(block.row_mask.sum()) for block in blocks)
        if not self.rows:
            raise InputError(
                "The holes in the data leave no patch large enough for a derivative. Fill or crop them."
            )
        self._means: dict[str, complex] = {}
        self._samples: dict[sympy.Expr, np.ndarray] = {}
        self._extents: dict[sympy.Expr, tuple[float, float]] = {}

    def release(self) -> None:
        """Free the columns and noise products of the tiles in memory. They are made again when needed."""
        for block in self.blocks:
            block.release()

    def with_stencils(self, stencils: Mapping[int, int]) -> "Survey":
        """The same windows, with stencils of this accuracy along some axes."""
        survey = Survey(
            self.runs,
            replace(self.demand, stencils=tuple({**dict(self.demand.stencils), **stencils}.items())),
        )
        for new, old in zip(survey.blocks, self.blocks, strict=True):
            new.block.take_underived_from(old.block)
        return survey

    @property
    def has_few_frames(self) -> bool:
        """Whether time allows no more than a second-order stencil, and no window."""
        return all(plan.axes[0].accuracy == 2 and not plan.axes[0].width for plan in self.plans)

    @property
    def doubt(self) -> float:
        return max(noise.doubt for plan in self.plans for noise in plan.noise.values())

    def noise_std(self, field: str) -> float:
        return float(np.sqrt(np.mean([plan.noise[field].variance for plan in self.plans])))

    def mean(self, field: str) -> complex:
        if field not in self._means:
            self._means[field] = complex(np.mean([block.block.fields[field].mean() for block in self.blocks]))
        return self._means[field]

    def spread(self, field: str) -> float:
        return float(np.mean([plan.spreads[field] for plan in self.plans]))

    def sample(self, expression: sympy.Expr) -> np.ndarray:
        """A few thousand denoised values of an expression in leaves, spread evenly over the data."""
        if expression not in self._samples:
            self._samples[expression] = np.concatenate(
                [block.lattice.sample(expression) for block in self.blocks]
            )
        return self._samples[expression]

    def extent(self, expression: sympy.Expr) -> tuple[float, float]:
        """The lowest and highest value at which a basis of this argument will be evaluated."""
        if expression not in self._extents:
            leaves = leaves_in(expression)
            if expression.is_Symbol and not leaves:
                found = [np.asarray(run.data[expression.name]) for run in self.runs]
            else:
                integrand = Integrand(expression, smooth=any(any(leaf.orders) for leaf in leaves))
                blocks = [block.block for block in self.blocks]
                found = [plain_value(expression, b.inputs(integrand, b.interior)[0]).real for b in blocks]
            self._extents[expression] = min(float(v.min()) for v in found), max(float(v.max()) for v in found)
        return self._extents[expression]

    def true_range(self, field: str) -> tuple[float, float]:
        """The values that a real field took, less what noise added to its extremes."""
        leaf = Leaf.of(field, (0,) * len(self.plans[0].axes))
        whole = [block.block.fields[field] for block in self.blocks]
        margin, denoised = NOISE_REACH * self.noise_std(field), self.sample(leaf)
        low, high = (
            min(values.min() for values in whole) + margin,
            max(values.max() for values in whole) - margin,
        )
        return float(min(low, denoised.min())), float(max(high, denoised.max()))

    def gram(
        self, features: Sequence[Feature], weights: Mapping[str, float], pilot: np.ndarray | None
    ) -> Gram:
        """The Gram of the tiles in memory."""
        return reduce(add, (block.gram(features, weights, pilot) for block in self.blocks))

    def waiting_grams(
        self, features: Sequence[Feature], weights: Mapping[str, float], pilot: np.ndarray
    ) -> Iterable[Gram]:
        """The Grams of all other tiles, in a fixed order. Data in dask is reduced by the active scheduler."""
        tiles = [
            (run.data.isel(tile), grid_of(run.data, tile, run.periodic), plan)
            for run, plan in zip(self.runs, self.plans, strict=True)
            for tile in run.waiting
        ]
        if not tiles:
            return ()
        self.release()
        in_dask = any(field.chunks for run in self.runs for field in run.data.values())
        job = partial(_tile_gram, features=features, weights=weights, pilot=pilot)
        return (_on_dask if in_dask else _on_threads)(job, tiles)
