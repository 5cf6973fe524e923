"""Other weights and grids that a law asks of its latent field."""

from dataclasses import replace

import numpy as np

from symid.evidence.source import Redesign
from symid.inference.choices import ALIKE_NOISE
from symid.latent import tuning
from symid.latent.candidate import LatentCandidate
from symid.latent.refinement import refine


def _calibrate(law: LatentCandidate) -> LatentCandidate:
    shaped = tuning.with_shaped_noise(law.field)
    return (law if shaped is law.field else law.refit(shaped)).settle()


def _proposed(change: str, law: LatentCandidate, is_material: bool) -> Redesign[LatentCandidate]:
    """After a material change a term may no longer be needed, unless the law is only roughly true."""
    if not is_material or law.is_rough:
        return Redesign(change, law, reselects=False)
    return Redesign(change, replace(law, selected_under=law.field.weights, generation=1))


def calibrate_noise(best: LatentCandidate) -> Redesign[LatentCandidate] | None:
    """Take the noise and the errors of the probes from the law's own residuals."""
    if best.is_calibrated:
        return None
    law, before = _calibrate(best), best.field.weights.error_scales
    scales = law.field.weights.error_scales
    errors = f", with the detector's {' and '.join(scales)}" if scales and law.field.has_probes else ""
    has_grown = any(scale > before.get(name, 0) for name, scale in scales.items())
    return _proposed(
        f"the noise that the residuals show{errors}",
        law,
        has_grown,
    )


def refine_grid(best: LatentCandidate) -> Redesign[LatentCandidate] | None:
    """Refine the grid until the law stops moving."""
    if best.grid_errors is not None or best.ridge:
        return None
    law, has_moved = refine(best if best.is_calibrated else _calibrate(best))
    new, old = law.field.weights, best.selected_under or best.field.weights
    is_reweighted = np.abs(np.log(np.divide(new.variances, old.variances))).max() > np.log(ALIKE_NOISE)
    grid = law.field.runs[0].grid
    change = f"a grid of {' by '.join(map(str, (*grid.shape, len(grid.times))))} nodes"
    return _proposed(
        change, law, has_moved or is_reweighted or new.error_scales.keys() != old.error_scales.keys()
    )


def allow_for_misfit(best: LatentCandidate) -> Redesign[LatentCandidate] | None:
    """Give a roughly true law at least the variances under which its terms were selected."""
    if not (best.is_rough and best.selected_under) or best.ridge:
        return None
    variances = tuple(map(max, best.field.weights.variances, best.selected_under.variances))
    law = best.refit(tuning.strict(best.field.reweight(variances=variances)))
    return Redesign(
        "weights that allow for the law's misfit", replace(law, selected_under=None), reselects=False
    )
