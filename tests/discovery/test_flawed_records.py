"""Records whose flaws once passed for a law. Linear ones are exact sums of modes."""

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

import symid
from symid import systems
from symid.systems import add_noise
from symid.systems.scoring import score

X, T = np.arange(128) * 2 * np.pi / 128, np.linspace(0, 3, 121)


def modes(rate, x=X, t=T, seed=0, count=6):
    """Solves u_t = rate(k) * u for each wave exp(ikx)."""
    random = np.random.default_rng(seed)
    waves = (
        np.exp(1j * (k * x + random.uniform(0, 7)) + rate(k) * t[:, None]).real / k
        for k in range(1, count + 1)
    )
    return xr.Dataset({"u": (("t", "x"), sum(waves))}, {"t": t, "x": x})


def drifting(k):
    return -0.7j * k - 0.08 * k * k


DRIFTING = "u_t = -0.7*u_x + 0.08*u_xx"


def plane(along_x, along_y):
    x, t = np.arange(40) * 2 * np.pi / 40, np.linspace(0, 1, 25)
    k = np.fft.fftfreq(40, 1 / 40)
    start = np.fft.fft2(gaussian_filter(np.random.default_rng(1).normal(size=(40, 40)), 2.5, mode="wrap"))
    u = np.fft.ifft2(start * np.exp(-(along_x * k**2 + along_y * k[:, None] ** 2) * t[:, None, None])).real
    return add_noise(xr.Dataset({"u": (("t", "y", "x"), u)}, {"t": t, "y": x, "x": x}), 0.05)


@pytest.mark.long
def test_backward_diffusion_fits_but_is_never_identified():
    forward = modes(lambda k: -0.08 * k * k)
    model = symid.discover(add_noise(forward.copy(data={"u": forward.u.values[::-1]}), 0.01))
    assert model.status == "approximate" and "ill-posed" in model.reason


def test_a_fourth_derivative_makes_backward_diffusion_well_posed():
    model = symid.discover(add_noise(modes(lambda k: 0.1 * k**2 - 0.01 * k**4), 0.01))
    assert model.status == "identified"
    assert score(model.to_dict(), "u_t = -0.1*u_xx - 0.01*u_xxxx").right


@pytest.mark.long
def test_a_source_in_time_goes_before_a_law_of_second_order():
    data = modes(lambda k: -0.3 - 0.08 * k * k) + xr.DataArray(np.exp(-0.3 * T) - np.exp(-1.5 * T), {"t": T})
    model = symid.discover(add_noise(data, 0.01))
    assert model.text()[0].startswith("u_t = ") and "exp(" in model.text()[0]
    assert np.mean(model.intervals["u_xx"]) == pytest.approx(0.08, rel=0.01)
    assert model.status == "ambiguous" and "source" in model.reason


@pytest.mark.slow
def test_a_field_that_was_computed_from_the_samples_is_left_out():
    data = add_noise(modes(drifting), 0.02)
    model = symid.discover(data.assign(w=data.u.differentiate("x")))
    assert len(model.text()) == 1 and score(model.to_dict(), DRIFTING).right
    assert any(note.startswith("w was computed") for note in model.notes)


def test_a_gradient_that_was_measured_does_not_enter_through_its_identity(burgers):
    model = symid.discover(add_noise(burgers.assign(w=burgers.u.differentiate("x")), 0.02), inputs="w")
    assert not any("w" in term for term in model.terms if term not in ("u*w", "w_x"))
    assert max(abs(term.coefficient) for term in model.record.equations[0].terms) < 2


def test_a_term_whose_interval_holds_zero_is_not_identified():
    model = symid.fit(add_noise(modes(drifting), 0.02), "u_t = c*u_x + D*u_xx + a*u**2").closed_form()
    low, high = model.intervals["a"]
    assert low < 0 < high
    assert model.status == "ambiguous" and "u**2 holds zero" in model.reason


@pytest.mark.parametrize("along_y", [0.1, 0.1015, 0.104, 0.11])
def test_the_interval_of_each_axis_holds_its_own_diffusivity(along_y):
    model = symid.discover(plane(0.1, along_y))
    assert max(score(model.to_dict(), f"u_t = 0.1*u_xx + {along_y}*u_yy").distances) < 1.3
    is_tied = model.intervals["u_xx"] == model.intervals["u_yy"]
    assert is_tied == ("share one coefficient" in str(model))


def test_a_declared_tie_that_fails_its_test_is_not_identified():
    model = symid.discover(plane(0.1, 0.11), "u_t = D*laplacian(u)")
    assert model.status == "approximate" and model.record.equations[0].missing == ["u_xx"]
    weak = symid.discover(plane(0.1, 0.11), "u_t = D*laplacian(u)", evidence="weak")
    assert weak.status == "approximate" and "different coefficients" in weak.reason


def test_a_blur_is_named_and_adds_no_term():
    sharp = systems.fisher(diffusivity=0.05)
    blurred = sharp.copy(data={"u": gaussian_filter(sharp.u.values, (0, 2), mode="wrap")})
    model = symid.discover(add_noise(blurred, 0.01))
    scored = score(model.to_dict(), sharp.attrs["equation"])
    assert scored.right and max(scored.distances) < 2
    assert model.status == "ambiguous" and "blur" in model.reason


def test_slight_bleaching_is_not_identified_as_decay():
    model = symid.discover(add_noise(modes(lambda k: drifting(k) - 0.03), 0.01))
    assert model.status == "ambiguous" and "bleaching" in model.reason


def test_a_few_probes_are_settled_by_prediction():
    model = symid.discover(add_noise(modes(lambda k: -0.08 * k * k, x=X[::14], count=3), 0.01))
    assert model.status == "identified" and list(model.terms) == ["u_xx"]
    low, high = model.intervals["u_xx"]
    assert low < 0.08 < high < 1.02 * low


def test_a_declared_law_is_not_identified_where_a_built_in_one_fits_as_well():
    model = symid.discover(add_noise(modes(lambda k: -0.3, count=1), 0.01), "u_t = D*u_xx")
    assert model.status == "ambiguous"
    assert any(rival.endswith("*u") for rival in model.rivals)


def test_a_bound_holds_a_term_that_hides_in_the_noise():
    ansatz = "u_t = c*u_x + D*u_xx + a*u"
    model = symid.discover(add_noise(modes(lambda k: drifting(k) - 0.002), 0.3), ansatz)
    assert "a" not in model.parameters
    assert 0.002 < model.bounds["u"] < 0.1


@pytest.mark.parametrize(("axis", "cut"), [("t", slice(40, 85)), ("x", slice(50, 80))])
def test_a_pause_gives_the_law_of_its_pieces_as_separate_runs(axis, cut):
    data = add_noise(modes(drifting), 0.02)
    model = symid.discover(data.drop_isel({axis: range(cut.start, cut.stop)}))
    apart = symid.discover([data.isel({axis: piece}) for piece in (slice(cut.start), slice(cut.stop, None))])
    assert score(model.to_dict(), DRIFTING).right and model.status == "identified"
    assert model.intervals["u_xx"] == pytest.approx(apart.intervals["u_xx"], rel=1e-6)
    assert "fitted as 2 runs" in str(model)


def test_every_one_of_many_runs_narrows_the_intervals():
    runs = [add_noise(modes(drifting, X[::2], T[:40], seed), 0.2, seed=seed) for seed in range(32)]
    few, many = (symid.discover(some, "u_t = c*u_x + D*u_xx") for some in (runs[:8], runs))
    assert np.ptp(many.intervals["D"]) / np.ptp(few.intervals["D"]) == pytest.approx(0.5, abs=0.1)
    assert max(score(many.to_dict(), DRIFTING).distances) < 1.5


def test_a_scalar_is_never_dropped_without_a_word():
    runs = [modes(drifting, seed=seed).assign(P=1.0 + seed) for seed in range(2)]
    assert "The law does not depend on the scalar P = 1 to 2" in str(symid.discover(runs))


@pytest.mark.long
def test_counting_noise_adds_no_drift():
    clean = systems.kuramoto_sivashinsky()
    count, lowest = float(np.ptp(clean.u.values)) / 60, float(clean.u.min())
    counted = lowest + count * np.random.default_rng(0).poisson((clean.u.values - lowest) / count)
    model = symid.discover(add_noise(clean.copy(data={"u": counted}), 0.1))
    assert score(model.to_dict(), clean.attrs["equation"]).right


def test_a_complex_field_with_an_offset_beside_its_intensity_is_fitted_and_not_falsely_identified():
    data = add_noise(systems.ginzburg_landau(), 0.02).isel(t=slice(60), x=slice(100))
    model = symid.discover(data.assign(w=data.u * data.u.conj()) + 50, inputs="w")
    assert model.status == "approximate" and "neither this law nor noise" in model.reason


@pytest.mark.long
def test_a_bound_species_that_is_not_told_from_the_free_one_is_not_identified():
    x, t = np.arange(128) * 0.5, np.arange(100) * 0.25
    spot = np.fft.rfft(1 - 0.7 * np.exp(-((x - 30) ** 2) / 28))
    rates = [[[-1.8 * k * k - 2, 1], [2, -1]] for k in 2 * np.pi * np.fft.rfftfreq(128, 0.5)]
    total = (expm(t[:, None, None, None] * np.array(rates)) @ [1 / 3, 2 / 3]).sum(axis=-1)
    data = xr.Dataset({"u": (("t", "x"), np.fft.irfft(spot * total))}, {"t": t, "x": x})
    for seed in range(3):
        model = symid.discover(add_noise(data, 0.02, seed=seed))
        assert model.status == "ambiguous"
        assert "not measured" in model.reason or "hidden field" in model.reason


def forced(source, noise=0.02):
    """Heat flow with a steady source of one wave, exactly."""
    data = modes(lambda k: -0.08 * k * k)
    response = source * np.cos(2 * X + 1) * (1 - np.exp(-0.32 * T[:, None])) / 0.32
    return add_noise(data + response, noise)


@pytest.mark.long
def test_a_weak_steady_source_is_found():
    assert symid.discover(forced(0.0)).status == "identified"
    data, source = forced(0.004), 0.004 * np.cos(2 * X + 1)
    searched, on_cells = symid.discover(data), symid.discover(data, evidence="cells")
    for model in (searched, on_cells):
        assert model.status == "ambiguous" and "source" in model.reason
        assert np.mean(model.intervals["u_xx"]) == pytest.approx(0.08, rel=0.02)
    assert np.corrcoef(searched.source(data).u.mean("t"), source)[0, 1] > 0.9
    assert np.linalg.norm(on_cells.source(data).u.mean("t") - source) < 0.3 * np.linalg.norm(source)


def test_a_weak_hidden_species_is_named():
    waves = np.fft.rfft(modes(drifting).u.values[0])
    rates = [[[drifting(k), -0.03], [2, -2]] for k in range(len(waves))]
    measured = np.fft.irfft(waves * expm(T[:, None, None, None] * np.array(rates))[..., 0, 0])
    data = xr.Dataset({"u": (("t", "x"), measured)}, {"t": T, "x": X})
    model = symid.discover(add_noise(data, 0.005), "u_t = c*u_x + D*u_xx")
    assert model.status == "approximate" and "u" in model.record.equations[0].missing


@pytest.mark.parametrize("axis", ["x", "t"])
def test_binning_too_slight_to_show_stays_within_the_intervals(axis):
    sharp = systems.burgers(viscosity=0.2)
    model = symid.discover(add_noise(sharp.coarsen({axis: 3}, boundary="trim").mean(), 0.004))
    scored = score(model.to_dict(), sharp.attrs["equation"])
    assert scored.right and max(scored.distances) < 1.5


def test_uneven_light_is_not_identified_as_a_source():
    x, t = np.arange(96) * 0.4 - 19, np.arange(70)[:, None] * 0.2
    spot = 1 - 0.7 * np.sqrt(8 / (8 + 3 * t)) * np.exp(-(x**2) / (16 + 6 * t))
    data = xr.Dataset({"u": (("t", "x"), spot * (1 - 0.25 * (x / 19) ** 2))}, {"t": t.ravel(), "x": x})
    for ansatz in None, "u_t = D*u_xx + s":
        model = symid.discover(add_noise(data, 0.1), ansatz)
        assert model.status == "ambiguous" and "uneven light" in model.reason


def test_a_field_that_is_the_square_of_another_stays_out_of_its_law(burgers):
    data = add_noise(burgers, 0.08)
    model = symid.discover(data.assign(w=data.u**2), inputs="w")
    assert score(model.to_dict(), burgers.attrs["equation"]).right


@pytest.mark.slow
def test_score_tests_on_a_flawless_movie_seldom_object():
    clean = systems.heat(dimensions=2, points=56, frames=41, diffusivity=0.2, seed=62)
    fits = (symid.fit(add_noise(clean, 0.1, seed=seed), evidence="weak") for seed in range(100, 106))
    assert np.median([min(fit.solutions[0].posterior.omissions.values()) for fit in fits]) > 0.05


def outcome_of(model, code):
    return next(check.outcome for check in model.record.equations[0].checks if check.code == code)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "seed"), [(0.003, 0), (0.02, 3)])
def test_a_fixed_pattern_is_not_taken_for_a_source_in_the_prediction(size, seed):
    data, pattern = modes(drifting), xr.DataArray(np.random.default_rng(seed).normal(size=len(X)), {"x": X})
    model = symid.discover(add_noise(data + size * float(data.u.std()) * pattern, 0.01))
    assert score(model.to_dict(), DRIFTING).right
    assert outcome_of(model, "predicted-omissions") == "passed"


def test_a_linear_law_is_questioned_under_heavy_noise():
    model = symid.discover(add_noise(modes(drifting), 0.5))
    assert score(model.to_dict(), DRIFTING).right
    assert outcome_of(model, "predicted-omissions") == "passed"


@pytest.mark.slow
def test_a_law_with_a_quotient_of_constants_is_questioned():
    model = symid.discover(add_noise(modes(drifting), 0.02), "u_t = -v*u_x + v/Pe*u_xx")
    assert model.parameters["Pe"] == pytest.approx(0.7 / 0.08, rel=0.01)
    assert outcome_of(model, "predicted-omissions") == "passed"


@pytest.mark.slow
def test_the_diffusion_of_a_fast_wave_in_few_frames_is_found_without_bias():
    data = modes(lambda k: -1.3j * k - 0.01 * k * k, x=np.arange(256) * np.pi / 128, t=np.linspace(0, 6, 16))
    model = symid.discover(add_noise(data, 0.04))
    scored = score(model.to_dict(), "u_t = -1.3*u_x + 0.01*u_xx")
    assert scored.right and max(scored.distances) < 1.5


def counted_front(seed):
    """Fisher's front from a step, by finite volumes on a finer grid, as counts in 57 bins."""
    x, t = (np.arange(456) + 0.5) * 1900 / 456, np.arange(21) * 4.0

    def rate(_, u):
        return 900 * np.diff(np.pad(u, 1, "edge"), 2) / (x[1] - x[0]) ** 2 + 0.06 * u * (1 - u / 1700)

    start = 400 * (1 - np.tanh((x - 500) / 80))
    u = solve_ivp(rate, t[[0, -1]], start, "LSODA", t, lband=1, uband=1, rtol=1e-8, atol=1e-6).y.T
    fine = xr.Dataset({"u": (("t", "x"), u.clip(0))}, {"t": t, "x": x}).coarsen(x=8).mean()
    return fine.copy(data={"u": 5.0 * np.random.default_rng(seed).poisson(fine.u / 5)})


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_a_front_that_grows_is_not_taken_for_one_that_drifts(seed):
    scored = score(symid.discover(counted_front(seed)).to_dict(), "u_t = 900*u_xx + 0.06*u - 3.5294e-5*u**2")
    assert scored.right and scored.error < 0.2


def random_walks(frames, probes, seed):
    walks = 20 + 0.1 * np.random.default_rng(seed).normal(size=(frames, probes)).cumsum(axis=0)
    return xr.Dataset(
        {"u": (("t", "x"), walks)}, {"t": 10.0 * np.arange(frames), "x": 5.0 * np.arange(probes)}
    )


@pytest.mark.long
def test_unrelated_probes_do_not_drift():
    assert symid.discover(random_walks(100, 10, 13)).status == "none"


def test_a_random_force_on_five_probes_is_measured():
    assert symid.discover(random_walks(400, 5, 0), evidence="increments").status != "identified"


def test_three_noisy_samples_give_no_sharp_rate():
    data = xr.Dataset({"u": ("t", [0.038, 0.033, 0.059])}, {"t": [0.0, 0.5, 1.0]})
    assert np.ptp(symid.fit(data, "u_t = a").closed_form().intervals["a"]) > 0.01


@pytest.mark.slow
def test_wrong_hypotheses_do_not_lend_the_right_one_a_random_force():
    laws = {"fisher": "D*u_xx + r*u*(1 - u/K)", "porous": "D*diff(u*u_x, x) + r*u*(1 - u/K)", "local": "r*u"}
    ranking = symid.compare(add_noise(systems.fisher(), 0.02), {n: f"u_t = {law}" for n, law in laws.items()})
    assert ranking["fisher"].status == "identified"
    assert not any(ranked.model.record.has_force for ranked in ranking.models)


@pytest.mark.long
def test_a_store_that_rough_rain_fills_is_no_independent_random_walk():
    random = np.random.default_rng(5)
    rain = random.exponential(6, 700) * (random.random(700) < 0.35)
    store = lfilter([0.4877, 0.4639], [1, -np.exp(-0.1)], rain) + 0.2 * random.normal(size=700)
    data = xr.Dataset({"S": ("t", store), "P": ("t", rain)}, {"t": np.arange(700.0)})
    assert "independent-forces" in symid.discover(data, evidence="steps").record.failed_checks
    assert "P" in symid.discover(data).text()[1]


@pytest.mark.parametrize("memory", [0.85, 0.94])
def test_sensors_that_drift_apart_are_no_random_force(memory):
    clean = systems.fisher()
    kicks = np.random.default_rng(0).normal(size=(2 * clean.sizes["t"], clean.sizes["x"]))
    drifts = lfilter([np.sqrt(1 - memory**2)], [1, -memory], kicks, axis=0)[clean.sizes["t"] :]
    model = symid.discover(clean + 0.02 * drifts, "u_t = D*u_xx + r*u*(1 - u/K)")
    low, high = model.intervals["D"]
    assert not model.record.has_force and low < 0.1 < high and high - low < 0.05
