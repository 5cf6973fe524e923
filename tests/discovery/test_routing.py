"""Which source is asked, when a second one is, and what a model tells of it."""

import numpy as np
import pytest
import xarray as xr

import symid
from symid import systems
from symid.checks import RULES
from symid.systems import add_noise


@pytest.fixture(scope="module")
def fronts():
    return add_noise(systems.burgers(), 0.02)


@pytest.fixture(scope="module")
def forced():
    return add_noise(systems.fluctuating_phases(points=128, frames=300), 0.05)


def asked(model):
    return [text.split(",")[0] for text in model.record.decisions if text.startswith("Asked")]


def test_a_fine_grid_is_put_to_the_weak_form_alone(fronts):
    model = symid.discover(fronts)
    assert (model.record.evidence, asked(model)) == ("weak", ["Asked the weak form"])


def test_a_random_force_is_put_to_increments_alone(forced):
    model = symid.discover(forced)
    assert asked(model) == ["Asked the method of increments"]
    assert model.terms.keys() == {"u", "u**3", "u_xx"}


@pytest.mark.slow
def test_a_few_frames_are_fitted_by_prediction_and_else_put_to_a_latent_field_alone(fronts):
    frames, ansatz = fronts.isel(t=slice(0, 50, 10), x=slice(60, 160, 4)), "u_t = a*u*u_x + D*u_xx"
    models = symid.discover(frames, ansatz), symid.fit(frames, ansatz).proposed_model()
    assert list(map(asked, models)) == [[], ["Asked a latent field"]]
    assert all(model.parameters == pytest.approx({"a": -1, "D": 0.1}, rel=0.1) for model in models)


@pytest.mark.slow
def test_a_source_that_is_named_is_the_only_one_asked(forced, fronts):
    weak = symid.discover(forced, evidence="weak")
    assert asked(weak) == ["Asked the weak form"] and weak.record.equations[0].random_force is None
    increments = symid.discover(fronts, evidence="increments")
    assert increments.record.evidence == "increments"
    assert increments.status == "approximate" and "No random force" in increments.reason


def test_a_named_source_that_cannot_take_the_record_says_why(fronts):
    table = fronts.to_dataframe().reset_index().sample(300, random_state=0)
    for evidence in ("weak", "increments"):
        with pytest.raises(symid.InputError, match="no grid"):
            symid.discover(table, evidence=evidence)


def test_a_term_that_a_latent_field_cannot_take_goes_to_the_weak_form():
    few = systems.heat().isel(x=slice(0, 40, 4))
    model = symid.discover(few, "u_t = a*u + b*u(t - 0.2)")
    assert asked(model) == ["Asked a latent field", "Asked the weak form"]
    assert "could not take the problem" in model.record.decisions[1]


@pytest.mark.slow
def test_prediction_decides_between_two_sources_whose_terms_differ():
    x, t = np.linspace(0, 1, 14), np.linspace(0, 3, 150)[:, None]
    waves = sum(np.exp(-np.sqrt(w / 0.1) * x) * np.cos(w * t - np.sqrt(w / 0.1) * x) for w in (2, 5, 9))
    probes = add_noise(xr.Dataset({"u": (("t", "x"), waves)}, {"t": t[:, 0], "x": x}), 0.01)
    model = symid.fit(probes + 0.01 * np.random.default_rng(0).normal(size=14)).select().proposed_model()
    assert asked(model) == ["Asked the weak form", "Asked a latent field"]
    assert "errors of prediction" in model.record.decisions[-2]
    assert model.terms.keys() == {"u_xx"}
    assert np.mean(model.intervals["u_xx"]) == pytest.approx(0.05, rel=0.05)


def test_a_model_explains_its_search_and_every_check_after_it_was_saved(fronts, tmp_path):
    model = symid.discover(fronts, "u_t = D*u_xx + a*u")
    model.save(tmp_path / "model.json")
    assert symid.load_model(tmp_path / "model.json").explain() == model.explain()
    checks = {check.code: check for check in model.record.equations[0].checks}
    assert checks.keys() >= {rule.criterion.code for rule in RULES}
    failed = [check for check in checks.values() if check.has_failed]
    assert (model.status, model.reason) == (failed[0].status, failed[0].text)
    assert checks["rival-terms"].outcome == "not run"
    assert "1. Asked the weak form" in model.explain() and "rival-terms: not run" in model.explain()


@pytest.mark.slow
def test_spikes_do_not_raise_the_noise_of_a_latent_field(fronts):
    probes = fronts.isel(x=slice(100, 150, 5), t=slice(None, None, 3))
    spiked = probes.copy(deep=True)
    spiked.u.values[[7, 20, 33], [2, 5, 7]] += 5
    clean, dirty = (symid.discover(data, "u_t = a*u*u_x + D*u_xx") for data in (probes, spiked))
    assert dirty.record.noise["u"] == pytest.approx(clean.record.noise["u"], rel=0.1)
    assert dirty.parameters == pytest.approx({"a": -1, "D": 0.1}, rel=0.1)


def test_a_model_simulates_the_data_that_it_came_from_under_any_label(fronts):
    labelled = fronts.rename(u="T (K)")
    model = symid.discover(labelled)
    run = model.simulate(labelled.isel(t=0), fronts.t[:10])
    assert float(abs(run["T"] - fronts.u).mean()) < 0.03 * float(fronts.u.std())


def test_constant_walls_are_kept_for_a_record_with_the_same_ends():
    x, t = np.linspace(0, np.pi, 65), np.linspace(0, 1, 60)[:, None]
    modes = sum(np.exp(-0.3 * k**2 * t) * np.sin(k * x) for k in (1, 2, 3))
    record = xr.Dataset({"u": (("t", "x"), modes)}, {"t": t[:, 0], "x": x})
    model = symid.discover(record, "u_t = D*u_xx", boundary="dirichlet")
    assert model.simulate(record.isel(t=0), [1.0]).u.values[0] == pytest.approx(modes[-1], abs=1e-3)
    assert "Dirichlet" not in model.simulate(record.isel(t=0, x=slice(40)), [1.0]).boundary
