"""Fit a split law to movies, by refined instrumental variables.

The denoised frames give the first estimate. The prediction then gives the derivatives, and the frames
themselves the residuals, so the noise of walls and of terms biases nothing.
See P. Young, Automatica 6, 271 (1970).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import sympy
from scipy.optimize import least_squares

from symid.inference.choices import (
    DISCRETISATION_SHARE,
    FORWARD_DIFFERENCE,
    MAX_ITERATIONS,
    MAX_ROUNDS,
    SIGNIFICANT,
    STRONG_EVIDENCE,
    WORTHWHILE_GAIN,
)
from symid.operators.covariance import inverse_of
from symid.prediction.choices import CONVERGED_GAIN, NEEDED_GAIN, ROUGH_GAIN
from symid.prediction.modal.binning import Movie
from symid.prediction.modal.choices import NOISE_UNCERTAINTY, TEST_DRAWS
from symid.prediction.modal.priors import Posterior, best_posterior
from symid.prediction.modal.profiles import Nodes, SpaceColumns, TimeColumns, columns_of
from symid.prediction.modal.response import Response, term_values
from symid.prediction.modal.splitting import Part, SplitLaw
from symid.prediction.modal.walls import WallNoise
from symid.prediction.segments import Unpredictable
from symid.symbolic.field_derivatives import FieldDerivative, summands, unit_orders
from symid.symbolic.parametric import Values

# At the start, each term makes this share of the rate, and a hidden field this share of a variable.
FIRST_SHARE = 0.3
# The rates of hidden fields start at these multiples of the rate of change.
PACES = (1.0, 8.0)
# With hidden fields, the first estimate of a constant is at most this multiple of its start.
FARTHEST_FACTOR = 20
# Beside a source that changes, a start tries these multiples of each diffusivity.
DIFFUSIVITY_FACTORS = np.geomspace(0.03, 10, 12)
# At most so many steps with an unknown function or field.
MOST_STEPS = 16


@dataclass(eq=False)
class CellFit:
    """A law on movies that share their constants.

    Attributes:
        values, sizes: Of each of the split law's constants. A size is that of a start.
        profile: The unknowns of its function that is no source, or none.
        posterior: That of those unknowns, from the step that led here.
        source: The values of its source on the known cells. By default each of its modes is free.
        is_held: Whether the profile is known.
    """

    split: SplitLaw
    movies: Sequence[Movie]
    values: np.ndarray
    sizes: np.ndarray
    profile: np.ndarray
    is_tied: bool = True
    posterior: Posterior | None = None
    source: np.ndarray | None = None
    is_held: bool = False
    is_converged: bool = field(default=False, init=False)

    @property
    def named(self) -> dict[sympy.Symbol, float]:
        return dict(zip(self.split.constants, self.values.tolist(), strict=True))

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.split, self.movies[0], self.split.profile)

    @cached_property
    def responses(self) -> list[Response]:
        name = self.split.profile
        functions = {name: self.nodes.values(self.profile)[self.nodes.owners]} if name else {}
        functions |= {} if self.source is None else {self.split.source: self.source}
        return [Response(self.split, movie, self.named, functions, self.is_tied) for movie in self.movies]

    def at(self, values: np.ndarray) -> "CellFit":
        """With other constants. It shares what does not depend on them."""
        other = replace(self, values=values)
        other.__dict__["responses"] = [replace(r, values=other.named) for r in self.responses]
        # Weights that are a little off cost next to no precision, and they are the dearest part of a step.
        origin = self.__dict__.get("_weighted_at")
        if origin is not None and np.allclose(values, origin, rtol=WORTHWHILE_GAIN, atol=0):
            other.__dict__.update(_walls=self._walls, _weighted_at=origin)
        return other

    @cached_property
    def residuals(self) -> list[np.ndarray]:
        return [response.residuals(response.movie) for response in self.responses]

    @cached_property
    def denoised_residuals(self) -> list[np.ndarray]:
        return [response.residuals(response.movie.denoised) for response in self.responses]

    def noise_residuals(self, seed: int) -> list[np.ndarray]:
        """What one draw of the noise adds to the residuals."""
        pairs, random = zip(self.responses, self.denoised_residuals, strict=True), np.random.default_rng(seed)
        return [response.residuals(response.movie.with_more_noise(random)) - base for response, base in pairs]

    @cached_property
    def noise_draws(self) -> list[list[np.ndarray]]:
        return [[r.astype(np.float32) for r in self.noise_residuals(seed)] for seed in range(TEST_DRAWS)]

    @cached_property
    def noise_misfits(self) -> np.ndarray:
        return np.array([sum(np.sum(r**2, dtype=float) for r in draw) for draw in self.noise_draws])

    @cached_property
    def free(self) -> np.ndarray:
        """The places of the constants that are fitted. The shares matter only to a tied start."""
        return np.arange(len(self.split.constants if self.is_tied else self.split.law.constants))

    def derivatives(self, movies: Sequence[Movie]) -> list[np.ndarray]:
        """For each of these movies (frames, free constants, variables, modes): those of its prediction."""
        bases = list(map(Response.residuals, self.responses, movies))
        columns = [np.zeros((len(r), len(self.free), *r.shape[1:])) for r in bases]
        for place in self.free:
            step = FORWARD_DIFFERENCE * max(abs(self.values[place]), self.sizes[place])
            moved = self.at(self.values + step * np.eye(len(self.values))[place]).responses
            for some, old, new in zip(columns, bases, map(Response.residuals, moved, movies), strict=True):
                some[:, place] = (old - new) / step
        return columns

    @cached_property
    def jacobians(self) -> list[np.ndarray]:
        return self.derivatives([response.guide for response in self.responses])

    @cached_property
    def _walls(self) -> list[WallNoise]:
        is_weighted, self._weighted_at = len(self.free) and not self.split.profile, self.values
        return list(map(WallNoise, self.responses, self.jacobians)) if is_weighted else []

    def weighted(self, columns: list[np.ndarray]) -> list[np.ndarray]:
        """Columns for each movie, weighted for the noise of the walls unless a profile is fitted."""
        return list(map(WallNoise.weighted, self._walls, columns)) or columns

    @cached_property
    def instruments(self) -> list[np.ndarray]:
        return self.weighted(self.jacobians)

    def score(self, residuals: Sequence[np.ndarray]) -> np.ndarray:
        """The products of the instruments with some residuals."""
        return np.sum(
            [np.einsum("tcvk,tvk->c", *pair) for pair in zip(self.instruments, residuals, strict=True)], 0
        )

    @cached_property
    def gram(self) -> np.ndarray:
        pairs = zip(self.instruments, self.jacobians, strict=True)
        return np.sum([np.einsum("tcvk,tdvk->cd", *pair, optimize=True) for pair in pairs], 0)

    @cached_property
    def columns(self) -> SpaceColumns | TimeColumns:
        return columns_of(self.responses[0], self.nodes)

    @property
    def count(self) -> int:
        """Of the residuals."""
        return sum(residuals.size for residuals in self.residuals)

    @property
    def misfit(self) -> float:
        return float(sum(np.sum(residuals**2) for residuals in self.residuals))

    @cached_property
    def excess(self) -> float:
        """The misfit beyond that which noise alone would give."""
        spent = self.posterior.freedom if self.posterior else 0
        return self.misfit + spent - float(self.noise_misfits.mean())

    @cached_property
    def _shared_excess(self) -> float:
        """The part of the excess that successive frames share, which a wrong level of noise leaves alone."""
        own, *chance = (
            sum(np.vdot(r[1:], r[:-1]) for r in some) for some in (self.residuals, *self.noise_draws)
        )
        return float(own - np.mean(chance))

    @cached_property
    def signal(self) -> float:
        """The sum of squares of the change, in the units of the misfit."""
        pairs = zip(self.movies, self.residuals, strict=True)
        return float(sum(r[:, 0].size * np.sum((m.change / m.noise)[: r.shape[1]] ** 2) for m, r in pairs))

    @property
    def amplitudes(self) -> int:
        """How many are free."""
        each = (len(self.split.sums) if self.is_tied else len(self.split.fields)) + bool(self.split.source)
        return each * sum(residuals.shape[2] for residuals in self.residuals) + len(self.profile)

    @property
    def limits(self) -> np.ndarray:
        """(2, constants)."""
        limits = [self.split.law.limits.get(c.name, (-np.inf, np.inf)) for c in self.split.constants]
        return np.reshape(limits, (-1, 2)).T

    def is_worthwhile(self, gain: float) -> bool:
        """Whether a fall of the misfit is more than discretisation or a rough law would give."""
        rough = NEEDED_GAIN * max(min(self.excess, self._shared_excess) - gain, 0)
        return bool(gain > rough + (DISCRETISATION_SHARE / 3) ** 2 * self.signal)

    def is_better_than(self, simpler: "CellFit") -> bool:
        """Whether its further unknowns gain more than chance would, and enough to matter."""
        chance = max(
            np.std(simpler.noise_misfits - self.noise_misfits, ddof=1),
            np.sqrt(2 * abs(self.amplitudes - simpler.amplitudes)),
        )
        price = STRONG_EVIDENCE * error_variance(self) * max(len(self.free) - len(simpler.free), 1)
        gain = simpler.excess - self.excess
        # A term that amplifies the noise has an excess that is known too poorly to count by itself.
        is_closer = self.misfit < simpler.misfit
        return is_closer and gain > SIGNIFICANT * chance + 2 * price and simpler.is_worthwhile(gain)


def balanced_sizes(split: SplitLaw, movie: Movie) -> tuple[np.ndarray, float]:
    """The sizes of the constants, and of the profile, at which each summand makes a share of the rate.

    A hidden field that is in no measured sum has a unit of its own, whose size is one more unknown.
    """
    movie, variable = movie.denoised, split.law.variables[0]
    rate = np.sqrt(np.mean((np.diff(movie.values[:, 0], axis=0) / movie.steps[:, None]) ** 2))
    level, second = (
        FieldDerivative.of(variable, tuple(n * o for o in unit_orders(len(movie.scale))[1])) for n in (0, 2)
    )
    ones, profile = dict.fromkeys(split.constants, 1.0), sympy.Dummy()

    def size(term: sympy.Expr) -> float:
        return float(np.sqrt(np.nanmean(term_values(split, Part("", 1, term), ones, movie) ** 2)))

    units = sympy.diag(*(1 if is_measured else sympy.Dummy() for is_measured in map(np.any, split.sums.T)))
    reactions, diffusivities = (units.inv() * m * units for m in (split.reactions, split.diffusivities))
    pairs = [(factor, movie.change[0] if split.law.hidden else size(level)) for factor in reactions]
    pairs += [(factor, size(second)) for factor in diffusivities]
    for part in (part for part in split.parts if part.of_space != split.source or not split.source):
        factor = part.factor * (profile if split.profile and split.profile in part[3:5] else 1)
        unit = units.diagonal()[split.fields.index(part.field)]
        pairs.append((factor / unit, size(part.term if part.axis is None else second)))
    unknowns, rows, targets = [*split.law.constants, profile, *units.free_symbols], [], []
    for summand, term in (
        (s, term) for factor, term in pairs if term > 0 for s in summands(factor) if s != 0
    ):
        powers = summand.as_powers_dict()
        rows.append([float(p) if (p := sympy.S(powers.get(u, 0))).is_number else 0.0 for u in unknowns])
        targets.append(np.log(FIRST_SHARE * rate / term / abs(float(summand.as_coeff_Mul()[0]))))
    sizes = dict(zip(unknowns, np.exp(np.linalg.lstsq(np.array(rows), np.array(targets))[0]), strict=True))
    shares = [FIRST_SHARE * sizes.get(units[place, place], 1.0) for place in split.resting]
    return np.array([*map(sizes.get, split.law.constants), *shares]), float(sizes[profile])


def _with_best_course(start: CellFit) -> CellFit:
    """Try several diffusivities, each with the main course in time of the forcing that it would need."""
    movie, trials = start.movies[0].denoised, []
    inner, walls = (amplitudes[:, 0] for amplitudes in movie.amplitudes)
    rates, bends = np.diff(inner, axis=0) / movie.steps[:, None], (inner - walls) * movie.mesh.spectrum[0]
    is_diffusivity = np.array([start.split.diffusivities.has(constant) for constant in start.split.constants])
    for factor in DIFFUSIVITY_FACTORS:
        trial = replace(start, values=(start.values * factor**is_diffusivity).clip(*start.limits))
        diffusivity = float(start.split.diffusivities.trace().subs(trial.named))
        forcing = rates + diffusivity * (bends[1:] + bends[:-1]) / 2
        course = np.linalg.eigh(forcing @ forcing.T)[1][:, -1]
        trials.append(replace(trial, profile=course / course[np.argmax(abs(course))]))
    return min(trials, key=lambda trial: np.nan_to_num(trial.misfit, nan=np.inf))


def _starts(split: SplitLaw, movies: Sequence[Movie], known: Values) -> Iterator[CellFit]:
    sizes, level = balanced_sizes(split, movies[0])
    count = int(Nodes(split, movies[0], split.profile).is_node.sum()) if split.profile else 0
    profile = np.full(count, np.log(level) if split.is_diffusivity(split.profile) else level)
    # Where the user's spelling makes a diffusivity or a decay negative, its constant starts negative.
    dissipation = (split.diffusivities - split.reactions).trace()
    ones = dict.fromkeys(split.constants, 1)
    signs = [-1 if dissipation.diff(c).subs(ones) < 0 else 1 for c in split.constants]
    is_rate = np.array(
        [split.reactions.has(c) and bool(split.law.hidden) and c not in known for c in split.constants]
    )
    for pace in PACES[: 1 + is_rate.any()]:
        values = [
            known.get(c, v) for c, v in zip(split.constants, sizes * signs * pace**is_rate, strict=True)
        ]
        start = CellFit(split, movies, np.array(values), sizes, profile)
        start = replace(start, values=start.values.clip(*start.limits))
        yield _with_best_course(start) if split.is_modulated else start


def _to_denoised(fit: CellFit) -> CellFit:
    """The constants that fit the denoised frames best."""
    free, (low, high) = fit.free, fit.limits[:, fit.free] / fit.sizes[fit.free]
    last, smooth = [fit], [movie.denoised for movie in fit.movies]

    def at(scaled: np.ndarray) -> CellFit:
        values = np.append(scaled * fit.sizes[free], fit.values[len(free) :])
        last[0] = last[0] if np.array_equal(values, last[0].values) else fit.at(values)
        return last[0]

    def residuals(scaled: np.ndarray) -> np.ndarray:
        return np.concatenate([r.ravel() for r in at(scaled).denoised_residuals])

    def jacobian(scaled: np.ndarray) -> np.ndarray:
        rows = [np.moveaxis(some, 1, -1).reshape(-1, len(free)) for some in at(scaled).derivatives(smooth)]
        return -np.vstack(rows) * fit.sizes[free]

    if not len(free):
        return fit
    start = fit.values[free] / fit.sizes[free]
    if fit.split.law.hidden:
        # Denoised frames favour ever faster diffusion with ever tighter binding, from where no step returns.
        reach = FARTHEST_FACTOR * np.maximum(abs(start), 1)
        low, high = np.maximum(low, -reach), np.minimum(high, reach)
    return at(least_squares(residuals, start, jacobian, (low, high), ftol=1e-3, max_nfev=MAX_ITERATIONS).x)


def error_variance(fit: CellFit) -> float:
    """Of white noise that would scatter the estimates as the residuals do, which may correlate in time."""
    shared = sum(np.sum(r[1:] * r[:-1]) for r in fit.residuals) / fit.misfit if fit.misfit else 0.0
    correlation = np.clip(shared, 0, 1 - 2 / len(fit.residuals[0]))
    level = max(fit.misfit / fit.count, 0.5) * max(movie.relevant_noise for movie in fit.movies)
    return float(level * (1 + correlation) / (1 - correlation))


def _step(fit: CellFit) -> tuple[np.ndarray, Posterior | None, float]:
    """The Gauss-Newton step of the free constants, the profile's posterior, and the step's chi-square."""
    inverse, score, variance = inverse_of(fit.gram), fit.score(fit.residuals), error_variance(fit)
    if fit.is_held or not fit.split.profile:
        return inverse @ score, None, float(score @ inverse @ score / variance)
    products = fit.columns.products(np.concatenate([fit.residuals[0][:, None], fit.jacobians[0]], axis=1))
    gradient, cross = products[:, 0], products[:, 1:]
    gram = (fit.columns.gram - cross @ inverse @ cross.T) / variance
    if fit.split.is_modulated:
        # A free source takes up any factor of the function that it multiplies.
        gram += np.trace(gram) * np.outer(fit.profile, fit.profile) / np.sum(fit.profile**2)
    target = gram @ fit.profile + (gradient - cross @ inverse @ score) / variance
    posterior = best_posterior(gram, target, fit.nodes.differences)
    change = posterior.mean - fit.profile
    step = inverse @ (score - cross.T @ change)
    return (
        step,
        posterior,
        float(change @ gram @ change / posterior.freedom + score @ inverse @ score / variance),
    )


def _converged(fit: CellFit) -> CellFit:
    """Steps on the residuals of the frames themselves, halved while they clearly raise the misfit."""
    is_logarithm = fit.split.is_diffusivity(fit.split.profile)
    for _ in range(MOST_STEPS if fit.split.profile or fit.split.law.hidden else 2 * MAX_ROUNDS):
        step, posterior, gain = _step(fit)
        step = np.pad(step, (0, len(fit.values) - len(step)))
        change = posterior.mean - fit.profile if posterior else fit.profile
        # The choice between priors makes a profile waver by a part of its own deviation.
        is_last = gain < (1 if posterior else CONVERGED_GAIN) or not (step.any() or posterior)
        for share in 0.5 ** np.arange(MAX_ROUNDS + 2):
            values = (fit.values + share * step).clip(*fit.limits)
            moved = (share * change).clip(-1, 1) if is_logarithm else share * change
            trial = (
                replace(fit, values=values, profile=fit.profile + moved, posterior=posterior)
                if posterior
                else fit.at(values)
            )
            if trial.misfit < (1 + WORTHWHILE_GAIN) * fit.misfit:
                break
        else:
            break
        is_rough = abs(fit.misfit - trial.misfit) < ROUGH_GAIN * (fit.misfit - 2 * fit.count)
        is_held, fit = np.array_equal(values, fit.values) and not posterior, trial
        if is_last or is_rough or is_held:
            fit.is_converged = True
            break
    return fit


def refitted(start: CellFit, is_near: bool = False) -> CellFit:
    """The fit from a start, through the denoised frames unless it is near. It may raise `Unpredictable`."""
    try:
        with np.errstate(all="ignore"):
            return _converged(start if is_near or start.posterior else _to_denoised(start))
    except (ValueError, np.linalg.LinAlgError):
        raise Unpredictable("The law could not be simulated on cells.") from None


def with_best_start(tied: CellFit) -> CellFit:
    """Free the first states of the hidden fields, if that helps even at the same constants."""
    free = replace(tied, is_tied=False)
    return refitted(free) if tied.split.resting and free.is_better_than(tied) else tied


def fit_on_cells(split: SplitLaw, movies: Sequence[Movie], known: Mapping[sympy.Symbol, float]) -> CellFit:
    """The best fit from a few starts, which have the `known` values."""
    if split.functions and len(movies) > 1:
        raise Unpredictable("A fit on cells takes unknown functions only for one run without a pause.")
    fits = list[CellFit]()
    for start in _starts(split, movies, known):
        fits.append(refitted(start))
        if fits[-1].excess < NOISE_UNCERTAINTY * fits[-1].count:
            break
    return with_best_start(min(fits, key=lambda fit: fit.misfit))


def source_posterior(fit: CellFit) -> tuple[Nodes, Posterior, np.ndarray]:
    """The source under a prior, at the constants that were fitted without one, and its slopes by those."""
    nodes = Nodes(fit.split, fit.movies[0], fit.split.source)
    without = replace(fit, source=np.zeros(len(nodes.owners)))
    columns, variance = SpaceColumns(without.responses[0], nodes), error_variance(fit)
    walls = WallNoise(without.responses[0], columns.responses)
    target = columns.products(walls.weighted(without.residuals[0][:, None]))[:, 0]
    posterior = best_posterior(walls.weighted_gram(columns) / variance, target / variance, nodes.differences)
    cross = columns.products(walls.weighted(replace(fit, source=posterior.mean[nodes.owners]).jacobians[0]))
    return nodes, posterior, posterior.covariance @ cross / variance
