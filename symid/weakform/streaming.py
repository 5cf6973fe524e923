"""Reduces the tiles beyond the pilot ones to Grams, reading each once: on threads, or on dask's scheduler."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import islice
from math import ceil
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from symid.inference.gmm import Gram
from symid.observation.observations import Observations
from symid.observation.run import Run
from symid.observation.samples import Domain, Fields, Tile, delayed_fields, is_in_dask
from symid.observation.summary import Summary
from symid.progress import with_bar
from symid.symbolic.flux_form import Feature
from symid.threads import on_threads
from symid.weakform.block import Block
from symid.weakform.design import Design, Requirements, design_for
from symid.weakform.propagation import NoisyBlock

Item = TypeVar("Item")

# Few enough Grams for a worker to hold at once, and enough to keep the tree of sums shallow.
TREE_BRANCHES = 16


class GramRequest(NamedTuple):
    """The Gram that one library needs. It has a design for each pilot run."""

    designs: Sequence[Design]
    requirements: Requirements
    features: Sequence[Feature]
    weights: Mapping[str, float]
    pilot: np.ndarray | None


class Reduction(NamedTuple):
    """All that is kept of some tiles: a Gram for each request, and the statistics of the fields."""

    grams: list[Gram]
    summary: Summary


def _tile_grams(part: Fields, domain: Domain, run: int, requests: Sequence[GramRequest]) -> Reduction:
    tile, grams = Tile.read(part, domain), []
    summary = Summary.of(tile)
    noisy: NoisyBlock | None = None
    for designs, _, features, weights, pilot in requests:
        # Equations with one design share many columns.
        if noisy is None or noisy.block.design != designs[run]:
            noisy = NoisyBlock(Block(tile, designs[run]))
        grams.append(noisy.gram(features, weights, pilot))
    return Reduction(grams, summary)


def _sums(*parts: Reduction) -> Reduction:
    grams = [reduce(add, summands) for summands in zip(*(part.grams for part in parts), strict=True)]
    return Reduction(grams, reduce(add, (part.summary for part in parts)))


def _in_branches(items: Iterator[Item], combine: Callable[..., Item]) -> Iterator[Item]:
    while branch := list(islice(items, TREE_BRANCHES)):
        yield combine(*branch)


def _total(items: Iterable[Item], count: int, combine: Callable[..., Item]) -> Item:
    """A sum in a fixed tree: workers can share it, and it is rounded alike wherever it is taken."""
    while count > 1:
        items, count = _in_branches(iter(items), combine), ceil(count / TREE_BRANCHES)
    (total,) = items
    return total


def _run_grams(run: Run, requests: Sequence[GramRequest]) -> Reduction:
    """Reduce all tiles of a run that is no pilot. It gets its designs here, and is forgotten afterwards."""
    run = run.unloaded()
    designed = [request._replace(designs=[design_for(run, request.requirements)]) for request in requests]
    regions = run.domain.regions(run.recording.tile_points)
    tiles = (_tile_grams(run.samples.isel(region), run.domain.cut(region), 0, designed) for region in regions)
    return _total(tiles, len(regions), _sums)


def _with_progress(results: Iterable[Reduction], count: int, unit: str) -> Reduction:
    return _total(with_bar(results, "Fitting", count, unit), count, _sums)


def stream(observations: Observations, requests: Sequence[GramRequest]) -> Reduction:
    """The sum over all tiles but the pilot ones. There must be some."""
    parts, pilots = [], observations.pilot_runs
    if any(run.recording.other_regions for run in pilots):
        parts.append(_other_tiles(pilots, requests))
    if others := observations.other_runs:
        parts.append(
            _with_progress(on_threads(lambda run: _run_grams(run, requests), others), len(others), "run")
        )
    return _sums(*parts)


def _other_tiles(runs: Sequence[Run], requests: Sequence[GramRequest]) -> Reduction:
    tiles = [
        (run.samples.isel(region), run.domain.cut(region), i)
        for i, run in enumerate(runs)
        for region in run.recording.other_regions
    ]
    if any(is_in_dask(run.samples) for run in runs):
        from dask import delayed

        # As a task of their own, the requests travel to each worker once.
        shared, job = delayed(requests, traverse=False), delayed(_tile_grams)
        tasks = [
            job(delayed_fields(part), delayed(domain, traverse=False), run, shared)
            for part, domain, run in tiles
        ]
        return _total(tasks, len(tiles), delayed(_sums)).compute()
    return _with_progress(on_threads(lambda tile: _tile_grams(*tile, requests), tiles), len(tiles), "block")
