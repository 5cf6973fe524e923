import numpy as np
import pandas as pd
import pytest
import xarray as xr

import symid
from symid import systems
from symid.systems import add_noise


def exact_interface(frames=1500, interval=0.03, seed=0, length=0.0):
    """u_t = u_xx - 0.2*u with a force of strength 0.5, by the exact solution for each Fourier mode."""
    generator, x = np.random.default_rng(seed), np.arange(128) * 0.75
    k = 2 * np.pi * np.fft.rfftfreq(len(x), x[1])
    rates = k**2 + 0.2
    kept, spread = (
        np.exp(-rates * interval),
        0.5 * np.exp(-((k * length) ** 2) / 4) / np.sqrt(2 * rates * x[1]),
    )
    kicks = np.fft.rfft(generator.standard_normal((frames, len(x)))) * spread
    for frame in range(1, frames):
        kicks[frame] = kept * kicks[frame - 1] + np.sqrt(1 - kept**2) * kicks[frame]
    return xr.Dataset({"u": (("t", "x"), np.fft.irfft(kicks))}, {"t": interval * np.arange(frames), "x": x})


def force_of(model):
    return model.to_dict()["equations"][0]["random_force"]


@pytest.fixture(scope="module")
def record():
    return add_noise(exact_interface(), 0.1, seed=1)


@pytest.fixture(scope="module")
def model(record):
    return symid.discover(record)


def test_a_force_is_told_from_noise_with_no_options(model, record):
    truth = {"u": -0.2, "u_xx": 1}
    assert model.terms.keys() == truth.keys() and model.status == "identified"
    assert all(abs(model.terms[term] - truth[term]) < np.ptp(model.intervals[term]) < 0.2 for term in truth)
    force = force_of(model)
    assert force["strength"] == pytest.approx(0.5, rel=0.05)
    assert (force["conserved"], force["additive"], force["correlation_length"]) == (False, True, 0)
    assert model.record.noise["u"] == pytest.approx(0.1 * float(record.u.std()), rel=0.35)
    assert "Itô" in str(model) and "scale of the grid" in str(model)


def test_a_correlated_force_has_its_length():
    model = symid.discover(exact_interface(length=2.0), "u_t = D*u_xx - a*u")
    assert force_of(model)["correlation_length"] == pytest.approx(2.0, rel=0.1)


def test_a_conserved_force_is_named():
    model = symid.discover(
        systems.fluctuating_phases(is_conserved=True, interval=0.05, points=128, frames=600)
    )
    assert force_of(model)["conserved"] and force_of(model)["strength"] == pytest.approx(0.4, rel=0.05)


def test_noise_alone_is_no_force():
    assert force_of(symid.discover(add_noise(systems.burgers(), 0.3))) is None


def test_a_seed_repeats_a_run_and_an_ensemble_has_the_variance_of_the_record(model, record):
    start, times = record.isel(t=0), np.linspace(0, 8, 21)
    first, again, other = (model.simulate(start, times[:3], seed=seed) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    ensemble = symid.Model.from_dict(model.to_dict()).simulate(start, times, seed=0, members=6)
    assert float(ensemble.u.isel(t=slice(10, None)).std()) == pytest.approx(float(record.u.std()), rel=0.15)
    assert float(model.simulate(start, times, forces={}).u.isel(t=-1).std()) < 0.2 * float(record.u.std())


def test_validation_tells_a_record_with_another_force_or_rate(model, record):
    assert model.validate(record).status == "agrees"
    assert model.validate(1.6 * record).status == "disagrees"
    assert model.validate(record.assign_coords(t=2 * record.t)).status == "disagrees"


def test_frames_that_forget_each_other_are_named_as_the_cause():
    model = symid.discover(exact_interface(frames=200, interval=30.0))
    assert model.status == "none" and "too far apart" in str(model)


def test_a_record_thinned_in_space_is_not_identified():
    fine = systems.fluctuating_phases(is_conserved=True, interval=0.05, frames=1200)
    model = symid.discover(fine.isel(x=slice(None, None, 2), t=slice(None, None, 2)))
    assert model.record.evidence == "increments" and model.status == "ambiguous"


def test_fast_modes_bias_no_rate_and_a_dropped_or_rounded_time_changes_none():
    records = [exact_interface(frames=600, interval=0.12, seed=seed) for seed in range(4)]
    rates = [symid.discover(record, "u_t = D*u_xx - a*u").parameters["D"] for record in records]
    assert np.mean(rates) == pytest.approx(1, abs=0.03)
    flawed = (
        records[0].assign_coords(t=(records[0].t / 3.6).round(3).astype("float32")).drop_isel(t=[100, 333])
    )
    assert symid.discover(flawed, "u_t = D*u_xx - a*u").parameters["D"] / 3.6 == pytest.approx(
        rates[0], rel=0.02
    )


@pytest.fixture(scope="module")
def tracks():
    return systems.tracks(particles=4000, frames=50)


def test_tracks_give_the_law_of_their_density_as_trackpy_saves_them(tracks, tmp_path, error_of):
    table = tracks.rename(columns={"id": "particle"}).assign(frame=lambda rows: (10 * rows.pop("t")).round())
    table.astype({"frame": int}).sample(frac=1, random_state=0).to_csv(tmp_path / "tracks.csv", index=False)
    model = symid.discover(tmp_path / "tracks.csv", spacing={"t": 0.1})
    assert error_of(model, xr.Dataset(attrs={"equation": "u_t = u_xx - 0.5*u_x"})) < 0.05


def test_errors_of_localisation_are_not_taken_for_diffusion():
    table = systems.tracks(particles=4000, frames=50, localisation=0.3)
    assert symid.discover(table, "u_t = D*u_xx - c*u_x").parameters["D"] == pytest.approx(1, rel=0.05)


def test_an_identity_twice_in_a_frame_is_refused(tracks):
    with pytest.raises(symid.InputError, match=r"(?i)twice|more than once|repeat"):
        symid.discover(tracks.assign(id=tracks.id.where(tracks.index != 1, 0)))


@pytest.mark.long
def test_gray_scott_with_a_force_has_exactly_its_terms(error_of):
    clean = systems.fluctuating_gray_scott()
    assert error_of(symid.discover(add_noise(clean, 0.05)), clean) < 0.05


def test_a_trap_is_found_and_keeps_its_particles():
    generator, rows = np.random.default_rng(0), []
    places = 2 * generator.standard_normal(4000)
    for frame in range(50):
        rows.append(np.column_stack([np.full(4000, frame), np.arange(4000), places]))
        places = np.exp(-0.05) * places + np.sqrt(-np.expm1(-0.1) / 2) * generator.standard_normal(4000)
    model = symid.discover(pd.DataFrame(np.vstack(rows), columns=["t", "particle", "x"]))
    terms = {term.term: term.coefficient for term in model.record.equations[0].terms}
    assert terms == pytest.approx({"u": 0.05, "x*u_x": 0.05, "u_xx": 0.025}, rel=0.06)
    assert terms["u"] == pytest.approx(terms["x*u_x"])


@pytest.mark.slow
def test_increments_refuse_uneven_places_and_another_source_is_asked():
    uneven = exact_interface(frames=300).isel(x=np.flatnonzero(np.arange(128) % 5 != 2))
    with pytest.raises(symid.InputError, match="x is uneven"):
        symid.fit(uneven, "u_t = D*u_xx + a*u", evidence="increments")
    model = symid.fit(uneven, "u_t = D*u_xx + a*u").proposed_model()
    assert (
        model.record.evidence == "weak" and model.status != "identified" and "x is uneven" in model.explain()
    )
