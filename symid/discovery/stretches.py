"""The stretch of a log on which a law holds, where some of its probes are moved or pulled out."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import xarray as xr

from symid.discovery.resimulation import MAJORITY, with_checks
from symid.errors import InputError
from symid.evidence.problem import Problem
from symid.inference.choices import FEW, LARGEST_ARTEFACT
from symid.model.model import Model
from symid.observation.observations import Observations
from symid.observation.regions.jumps import LONGEST_JUMP, onsets
from symid.observation.regions.masks import Mask, Region
from symid.observation.run import Run
from symid.printable import percent


def _stretches(observations: Observations) -> Iterator[Run]:
    """Between the frames at which any probe starts to jump, and without the frames of each jump."""
    for run in observations.runs:
        values = np.hstack([field.values for field in run.samples.values()])
        for first, end in pairwise([-LONGEST_JUMP, *onsets(values, run.samples["t"].values), len(values)]):
            if end - first - LONGEST_JUMP >= 2 * FEW:
                yield run.with_samples(run.samples.isel(t=slice(first + LONGEST_JUMP, end)))


def _missed_share(model: Model, observations: Observations, run: Run) -> float:
    """Of the change, if the validation contradicts the law, and else zero."""
    with suppress(InputError):
        validation = model.validate(replace(observations, runs=(run,), region=None), where=True)
        return validation.missed_share * (validation.status in ("disagrees", "diverged"))
    return 0.0


def _region(observations: Observations, kept: list[Run]) -> Region:
    times = np.concatenate([record["t"].values for record in observations.records])
    is_kept = np.isin(times, np.concatenate([run.samples["t"].values for run in kept]))
    ends = np.flatnonzero(np.diff(np.pad(is_kept, 1, constant_values=True))).reshape(-1, 2)
    spans = " and ".join(f"from t = {times[first]:.6g} to {times[end - 1]:.6g}" for first, end in ends)
    text = f"Some probes jump, as if they were moved. The law fails on the rows {spans}, which were left out."
    before = observations.region or Region(1.0, "")
    mask = Mask.of(xr.DataArray(is_kept, {"t": times}))
    return Region(before.share * float(is_kept.mean()), f"{before.text} {text}".strip(), "", [mask])


def on_sound_stretches(problem: Problem, fit: Callable[[Problem], Model | None]) -> Model | None:
    """The law of the first, longest or last stretch, if it is close there and fails grossly elsewhere.

    `fit` gives the model of some stretches, or None if no law comes close.
    """
    observations, region = problem.observations, problem.observations.region
    firsts, lasts = np.transpose([record["t"].values[[0, -1]] for record in observations.records])
    if (region and not region.is_found) or np.any(firsts[1:] <= lasts[:-1]) or not observations.is_gridded:
        return None
    if len(runs := list(_stretches(observations))) < 2:
        return None

    def fitted(some: list[Run], region: Region | None = None) -> Model | None:
        return fit(replace(problem, observations=replace(observations, runs=tuple(some), region=region)))

    longest = max(range(len(runs)), key=lambda place: runs[place].samples.sizes["t"])
    for place in dict.fromkeys([0, longest, len(runs) - 1]):
        if model := fitted([runs[place]]):
            missed = partial(_missed_share, model, observations)
            kept = [run for run in runs if run is runs[place] or missed(run) < 2 * LARGEST_ARTEFACT]
            # The frames of a jump alone are a small loss, so less is needed to leave them out.
            if len(kept) == len(runs) and max(map(missed, observations.runs)) < LARGEST_ARTEFACT:
                return None
            sound = _region(observations, kept)
            check = MAJORITY.result(
                sound.share < 0.5 and f"The law holds on only {percent(sound.share)} of the rows."
            )
            return with_checks(model, [check]) if (model := fitted(kept, sound)) else None
    return None
