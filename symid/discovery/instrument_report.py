"""What was declared of the instrument and what was found, as a model keeps it."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy

from symid.data.units import units_of
from symid.discovery.driver import Source
from symid.inference.choices import CLEAR_EFFECT, DEVIATIONS_FOR_95
from symid.inference.effects import Effect
from symid.inference.posterior import Posterior
from symid.latent.field import question_for
from symid.latent.probes import Group
from symid.latent.source import LatentSource
from symid.model.schema import InstrumentEffect
from symid.observation.experiment import Experiment
from symid.observation.faults import Fault, WildValue
from symid.observation.instrument import BOX
from symid.observation.survey import Survey
from symid.printable import percent
from symid.symbolic.printing import to_text
from symid.weakform.source import WeakForm

# So many of the probes or frames are named, the worst first.
NAMED = 3

_DECLARED = {
    "dark": Effect.OFFSETS,
    "offset": Effect.OFFSETS,
    "flat": Effect.GAINS,
    "gain": Effect.GAINS,
    "frame_gain": Effect.FLICKER,
    "bleaching": Effect.BLEACHING,
    "noise": Effect.NOISE,
    "count": Effect.COUNTING,
    "position_error": Effect.POSITIONS,
}


def _length(size: float, axis: str, given: Experiment | Survey) -> str:
    return f"{size:.3g} {units_of(given.records[0][axis]) or f'in {axis}'}"


def _declared(given: Experiment | Survey) -> Iterator[InstrumentEffect]:
    axes = given.scope.array_axes
    widths = {
        axis: width for axis, width in zip(axes, given.instrument.deviations(axes), strict=True) if width
    }
    for effect, own in ((Effect.EXPOSURE, axes[:1]), (Effect.BLUR, axes[1:])):
        if some := {axis: widths[axis] for axis in own if axis in widths}:
            axis = max(some, key=some.__getitem__)
            text = f"The declared {effect} has a deviation of {_length(some[axis], axis, given)}."
            yield InstrumentEffect(effect.value, text, True, size=some[axis], widths=some)
    for key, value in given.instrument.declared.items():
        if key in _DECLARED:
            size = float(value) if isinstance(value, int | float) else None
            text = f"The instrument's {key!r} was declared{'' if size is None else f' as {size:g}'}."
            yield InstrumentEffect(_DECLARED[key].value, text, True, size=size)


def _blurs(
    given: Experiment | Survey, steps: Sequence[float], posterior: Posterior
) -> Iterator[InstrumentEffect]:
    axes, artefacts = given.scope.array_axes, posterior.law.estimate.moments.artefacts
    for column, (variance, error) in posterior.law.artefacts().items():
        if not (artefacts[column].is_optional and variance > CLEAR_EFFECT * error):
            continue
        effect, width, doubt = (
            artefacts[column].effect,
            variance**0.5,
            DEVIATIONS_FOR_95 * error / (2 * variance**0.5),
        )
        own = {
            a: width * step
            for a, step in zip(axes, steps, strict=True)
            if (a == "t") == (effect is Effect.EXPOSURE)
        }
        size = max(own.values())
        text = f"A blur of {width:.2g} ± {doubt:.1g} pixels, as a standard deviation. Binning does the same."
        if effect is Effect.EXPOSURE:
            text = f"An exposure of {width * BOX**0.5:.2g} ± {doubt * BOX**0.5:.1g} frames."
        interval = [size * (1 - doubt / width), size * (1 + doubt / width)]
        yield InstrumentEffect(effect.value, text, size=size, interval=interval, widths=own)


def _lighting(source: WeakForm, posterior: Posterior) -> Iterator[InstrumentEffect]:
    if source.lighting is None:
        return
    law, domain = posterior.law, source.assembler.runs[0].domain
    sizes = [
        law.artefacts()[column]
        for column, one in law.estimate.moments.artefacts.items()
        if one.effect in (Effect.ILLUMINATION, Effect.BLEACHING)
    ]
    for effect in dict.fromkeys(effect for effect, _ in source.lighting.gains):
        # The dark level is hardly known, so the gain is that of a pixel at the mean level.
        pairs = zip(source.lighting.gains, sizes[::2], sizes[1::2], strict=True)
        loss = sum((light[0] + dark[0]) * gain for (own, gain), light, dark in pairs if own is effect)
        mesh = np.ix_(*(np.linspace(points[0], points[-1], 9) for points in domain.points))
        gains = 1 / (1 - sympy.lambdify(sympy.symbols(domain.names), loss)(*mesh))
        size, duration = float(1 - gains.min() / gains.max()), float(np.ptp(domain.points[0]))
        text = f"The light is uneven: {percent(size)} dimmer in one place than in another."
        if effect is Effect.BLEACHING:
            size = float(np.log(gains.flat[0] / gains.flat[-1]) / duration)
            text = f"The light {'fades' if size > 0 else 'grows'} at a rate of about {abs(size):.2g}."
            text += " Bleaching and a first-order decay cannot be told apart."
        yield InstrumentEffect(
            effect.value, text, size=size, gain=to_text(1 - loss, source.assembler.experiment.scope)
        )


def _patterns(experiment: Experiment) -> Iterator[InstrumentEffect]:
    measurement = experiment.runs[0].measurement
    for name, noise in measurement.noise.items():
        offsets, gains, positions = np.sqrt((*noise.patterns.of_pixels, 0, 0, 0)[:3]).tolist()
        levels, flicker = np.sqrt((*noise.patterns.of_frames, 0, 0)[:2]).tolist()
        spread = measurement.spreads[name] or 1.0
        flicker = flicker or levels / max(abs(measurement.means[name]), spread)
        for effect, size, text in (
            (
                Effect.OFFSETS,
                offsets,
                f"has a fixed pattern of {percent(offsets / spread)} of its spread",
            ),
            (Effect.GAINS, gains, f"has gains that differ by {percent(gains)} from point to point"),
            (Effect.POSITIONS, positions, f"has probes that are off their places by {positions:.2g} steps"),
            (Effect.FLICKER, flicker, f"flickers by {percent(flicker)} from frame to frame"),
        ):
            if size:
                yield InstrumentEffect(effect.value, f"The record of {name} {text}.", field=name, size=size)


def _member(group: Group, place: int, error: float, axes: Sequence[str]) -> str:
    if group.effect is Effect.FLICKER:
        who = f"the frame at t = {group.places[place, 0]:g}"
    else:
        who = (
            f"probe {place + 1}, at "
            + ", ".join(f"{a} = {x:.4g}" for a, x in zip(axes, group.places[place], strict=True))
            + ","
        )
    if group.effect is Effect.POSITIONS:
        return f"{who} lies {abs(error):.2g} further {'up' if error > 0 else 'down'} the axis"
    amount = f"{abs(error):.2g}" if group.effect is Effect.OFFSETS else percent(abs(error))
    return f"{who} reads {amount} {'high' if error > 0 else 'low'}"


def _probes(source: LatentSource, posterior: Posterior) -> Iterator[InstrumentEffect]:
    field, law = source.field, posterior.law
    names, run = list(field.problem.sums), field.runs[0]
    for name, precisions in run.precisions.items():
        text = f"The values of {name} are counts, and were given a variance in proportion to their mean."
        if precisions.cause is Effect.UNEQUAL_NOISE:
            worst, ratio = (
                run.samples[name].places[precisions.values.argmin(), 1:],
                np.ptp(np.log(precisions.values)),
            )
            where = ", ".join(f"{x:.4g}" for x in worst)
            text = f"The probe of {name} at {where} has {np.exp(ratio / 2):.2g} times the usual noise."
        yield InstrumentEffect(precisions.cause.value, text, field=name)
    if not any(field.weights.flaws):
        return
    pilot = law.estimate.moments.pilot
    found = run.linearised(
        field.states[0], field.weights, question_for(law.dictionary.features, pilot, pilot[:, None])
    )
    errors, start = found.probes.integrated(field.weights.flaws).errors[:, 0], 0
    for group in found.probes.groups:
        own, start = group.unit * errors[start : start + len(group.places)], start + len(group.places)
        size, axes = float(np.sqrt(np.mean(own**2))), field.problem.library.scope.space
        named = "; ".join(
            _member(group, place, own[place], axes) for place in np.argsort(-abs(own))[:NAMED].tolist()
        )
        amount = f"{size:.2g}" if group.effect in (Effect.OFFSETS, Effect.POSITIONS) else percent(size)
        what = "frames' gains" if group.effect is Effect.FLICKER else f"probes' {group.effect}"
        text = f"The {what} for {names[group.variable]} scatter by about {amount}: {named}."
        yield InstrumentEffect(
            group.effect.value,
            text,
            field=names[group.variable],
            size=size,
            at=group.places.tolist(),
            values=own.tolist(),
        )


def _fault(one: Fault | WildValue) -> InstrumentEffect:
    at, values = ([[one.place]], [one.start, one.end]) if isinstance(one, Fault) else ([], [one.value])
    return InstrumentEffect(Effect.FAULT.value, str(one), field=one.field, at=at, values=values)


def instrument_of(
    given: Experiment | Survey, source: Source, posteriors: Sequence[Posterior]
) -> list[InstrumentEffect]:
    """Of several equations, the first that shows an effect of the optics speaks for all."""
    if isinstance(source, WeakForm):
        steps = [axis.step for axis in source.assembler.designs[0].axes]
        found = [*_lighting(source, posteriors[0]), *_patterns(source.assembler.experiment)]
    else:
        steps, found = source.pixels, list(_probes(source, posteriors[0]))
    blurs = {one.effect: one for posterior in reversed(posteriors) for one in _blurs(given, steps, posterior)}
    return [*_declared(given), *blurs.values(), *found, *map(_fault, given.faults)]
