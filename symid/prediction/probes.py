"""The errors of a few probes on a line, as columns of the regression: offsets, gains and positions."""

from collections.abc import Iterator, Sequence

import numpy as np

from symid.inference.choices import FEW, SIGNIFICANT
from symid.instrument.detector import DetectorError, Gains, Offsets, Positions
from symid.instrument.effect import EffectRecord
from symid.observation.denoising import denoise
from symid.prediction.choices import MOST_PROBES
from symid.prediction.forward_model import ForwardModel
from symid.prediction.frames import finest_level
from symid.prediction.segments import Segment
from symid.prediction.smoother import ProbeColumns

ProbeErrors = tuple[type[DetectorError], ...]

OFFSETS: ProbeErrors = (Offsets,)
# Of each in turn, the record leaves a polynomial of one more coefficient open.
ALL_ERRORS: ProbeErrors = (Offsets, Gains, Positions)


def _first_columns(segments: Sequence[Segment]) -> tuple[dict[int, int], int]:
    """For each run of few probes the number of its first sample among all, and the count of those."""
    firsts, count = dict[int, int](), 0
    for s in segments:
        is_line = not (s.is_box or s.axes[0].is_periodic)
        if is_line and s.place_count <= MOST_PROBES and len(s.times) >= FEW and s.run not in firsts:
            firsts[s.run], count = count, count + s.values[0].size
    return (firsts, count) if count <= 2 * MOST_PROBES else ({}, 0)


def _patterns(kind: type[DetectorError], segment: Segment) -> np.ndarray:
    """(samples, samples): the errors that a coefficient of 1 stands for. For an offset that is the spread.

    No record shows a gain that all probes share, or a shift or stretch of their line. Those are left out.
    """
    places = segment.places[0][:, None]
    sizes = np.array([kind().prior_deviation(spread, places) for spread in segment.spread])
    shared = np.linalg.qr((places - places.mean()) ** np.arange(ALL_ERRORS.index(kind)))[0]
    return np.kron(np.diag(sizes / Offsets.usual_size), np.eye(len(places)) - shared @ shared.T)


def _regressors(kinds: ProbeErrors, model: ForwardModel, states: np.ndarray) -> np.ndarray:
    """(kinds, frames, samples): what a unit of each error adds to each sample."""
    segment = model.segment
    if len(kinds) < 2:
        return np.broadcast_to(1.0, (len(kinds), len(states), segment.values[0].size))
    slopes = segment.basis.at(segment.places, [1])
    sums = [model.coefficients_of(model.law.sums[name]) for name in segment.variables]
    fields, gradients = states @ model.samples.T, np.hstack([states @ (slopes @ s).T for s in sums])
    # The mean part of a gain is an offset, and would make its size depend on the origin.
    changes = (fields - fields.mean(axis=0)).ravel()
    # Near a wall the slope follows the outer probe's noise, which an error of position could then cancel.
    smooth = np.hstack([denoise(g[:, None], finest_level(g), [False]) for g in gradients.T]).ravel()
    return np.reshape([kind.regressor(changes, smooth) for kind in kinds], (-1, *fields.shape))


def probe_columns(
    models: Sequence[ForwardModel], states: Sequence[np.ndarray], kinds: ProbeErrors
) -> list[ProbeColumns]:
    """One column for each kind and each probe of each run. All have their usual sizes at one scale."""
    firsts, count = _first_columns([model.segment for model in models])
    columns = []
    for model, trajectory in zip(models, states, strict=True):
        segment, samples = model.segment, model.segment.values[0].size
        used = kinds if segment.run in firsts else ()
        errors = np.zeros((len(kinds) * count, len(used), samples))
        first = next(other.segment for other in models if other.segment.run == segment.run)
        for row, kind in enumerate(used):
            errors[row * count + firsts[segment.run] + np.arange(samples), row] = _patterns(kind, first)
        columns.append(ProbeColumns(_regressors(used, model, trajectory), errors))
    return columns


def is_usual(columns: ProbeColumns, coefficients: np.ndarray) -> bool:
    """Whether gains and errors of position are no larger than real probes have, and vary from probe to probe.

    An uneven medium acts as smooth ones would. Independent errors have a von Neumann ratio near 2.
    """
    errors = np.tensordot(coefficients, columns.errors, 1)[1:]
    errors = errors / np.abs(columns.errors[:, 1:]).max(axis=(0, 2))[:, None]
    is_small = np.sqrt(np.mean(coefficients**2)) < SIGNIFICANT * Offsets.usual_size
    return bool(is_small and np.sum(np.diff(errors) ** 2) > np.sum(errors**2))


def report_errors(
    model: ForwardModel, columns: ProbeColumns, kinds: ProbeErrors, coefficients: np.ndarray
) -> Iterator[EffectRecord]:
    """The errors that these coefficients of the columns stand for, in one segment."""
    segment = model.segment
    for kind, errors in zip(kinds, np.tensordot(coefficients, columns.errors, 1), strict=False):
        for name, of_probes in zip(segment.variables, errors.reshape(segment.values.shape[1:]), strict=True):
            if of_probes.any():
                yield kind.report_errors(name, segment.places[0][:, None], of_probes, model.law.scope.space)
