"""Tracks and trapped beads as a microscope gives them, from walks in small steps."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

import symid
from symid.cli import main


def walks(particles=400, frames=80, axes=2, stiffness=0.0, exposure=1, noise=0.0, seed=0):
    """(frames, particles, axes) with D = 0.5 and frames of 0.1, of which `exposure` eighths are averaged."""
    random, kept = np.random.default_rng(seed), np.exp(-stiffness / 80)
    kicks = np.sqrt(kept / 80) * random.normal(size=(8 * frames, particles, axes))
    kicks[0] = (
        random.normal(size=kicks[0].shape) / np.sqrt(2 * stiffness)
        if stiffness
        else 40 * random.random(kicks[0].shape)
    )
    places = (
        lfilter([1], [1, -kept], kicks, axis=0).reshape(frames, 8, particles, axes)[:, :exposure].mean(axis=1)
    )
    return places + noise * random.normal(size=places.shape)


def table_of(places, is_seen=True):
    particles, frames = np.nonzero(np.broadcast_to(is_seen, places.shape[:2]).T)
    columns = dict(zip("xy", places[frames, particles].T, strict=False))
    return pd.DataFrame({"t": frames / 10, "particle": particles, **columns})


def drifting(**options):
    places = walks(**options)
    places[..., 0] += 0.1 * np.arange(len(places))[:, None]
    return places


def effects(model):
    return {effect.effect: effect.size for effect in model.record.instrument}


def assert_law(model, status="identified", **truth):
    assert model.status == status and model.parameters.keys() == truth.keys()
    for name, value in truth.items():
        assert abs(model.parameters[name] - value) < np.ptp(model.intervals[name]) < 0.35 * abs(value), name


def test_an_even_cloud_gives_its_law_and_its_noise_or_blur():
    noisy, blurred = (
        symid.discover(table_of(drifting(**flaw))) for flaw in ({"noise": 0.2}, {"exposure": 8})
    )
    assert_law(noisy, D=0.5, vx=1)
    assert_law(blurred, D=0.5, vx=1)
    assert effects(noisy)["localisation"] == pytest.approx(0.2, rel=0.05)
    assert effects(blurred)["motion blur"] == pytest.approx(0.1, rel=0.1)


def test_missed_detections_a_view_and_a_stage_are_reported_and_do_no_harm():
    random, places = np.random.default_rng(1), walks(particles=800)
    places += 0.1 * random.normal(size=(80, 1, 2)).cumsum(axis=0)
    is_seen = np.all(abs(places - 20) < 10, axis=2) & (random.random(places.shape[:2]) > 0.1)
    model = symid.discover(table_of(places, is_seen))
    assert_law(model, D=0.5)
    assert effects(model).keys() == {"missed detections", "edge of the view", "stage drift"}
    assert effects(model)["missed detections"] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("reach", "status"), [(0.7, "identified"), (0.5, "ambiguous")])
def test_a_linker_is_allowed_for_until_it_cuts_too_much(reach, status):
    table = table_of(walks(particles=1500))
    is_new = (np.hypot(table.x.diff(), table.y.diff()) > reach) | (table.particle.diff() != 0)
    model = symid.discover(table.assign(particle=is_new.cumsum()))
    assert_law(model, status, D=0.5)
    assert effects(model)["linker"] == pytest.approx(reach, rel=0.01)


def test_links_to_the_nearest_detection_are_doubted_in_a_crowd():
    places = walks(particles=1200, frames=30)
    assert_law(symid.discover(table_of(places)), D=0.5)
    for frame in range(1, len(places)):
        places[frame] = places[
            frame, linear_sum_assignment(cdist(*places[frame - 1 : frame + 1], "sqeuclidean"))[1]
        ]
    model = symid.discover(table_of(places), evidence="steps")
    assert model.status != "identified" and model.intervals["D"][0] < 0.5 < model.intervals["D"][1]
    assert effects(model)["swapped links"] == pytest.approx(
        1 - np.mean(np.diff(places, axis=0) ** 2) / 0.1, rel=0.4
    )


def test_a_mean_step_that_was_taken_off_and_a_scanned_frame_bias_nothing():
    places = walks(particles=4, frames=3000)
    assert_law(symid.discover(table_of(places - places.mean(axis=1, keepdims=True))), D=0.5)
    table = table_of(walks())
    model = symid.discover(table.assign(t=table.t + table.particle / 10_000))
    assert_law(model, D=0.5)
    assert "missed detections" not in effects(model)


def test_bleaching_is_a_term_unless_it_is_declared_or_the_ansatz_lacks_it():
    lives = np.random.default_rng(1).exponential(1 / 0.2, 1500)
    table = table_of(walks(particles=1500, axes=1), np.arange(80)[:, None] / 10 < lives)
    assert_law(symid.discover(table), D=0.5, r=-0.2)
    assert_law(symid.discover(table, instrument={"bleaching": 0.2}), D=0.5)
    assert effects(symid.discover(table, "u_t = D*u_xx"))["loss of particles"] == pytest.approx(0.2, rel=0.1)


def test_the_clock_and_the_origin_change_nothing():
    table = table_of(walks(axes=1, stiffness=2, exposure=8, noise=0.05))
    assert_law(plain := symid.discover(table), D=0.5, k=2)
    rounded = table.assign(t=(table.t / 3).round(3).astype("float32"), x=table.x + 1000)[table.t != 2]
    assert_law(other := symid.discover(rounded), D=1.5, k=6, x0=1000)
    assert other.parameters["k"] == pytest.approx(3 * plain.parameters["k"], rel=0.02)


def test_declared_constants_may_have_any_size():
    table = table_of(1e-6 * walks(axes=1, stiffness=2))
    model = symid.discover(table, "u_t = kT/g*u_xx + k/g*diff(x*u, x)", constants={"kT": 4e-21})
    assert_law(model, g=8e-9, k=16e-9)


@pytest.mark.parametrize("stiffness", [5, 0.2])
def test_one_bead_in_a_fast_or_a_slow_trap(stiffness):
    values = walks(1, 40_000, 1, stiffness, exposure=8, noise=0.05).ravel()
    bead = pd.DataFrame({"t": np.arange(40_000) / 10, "u": values})
    assert_law(model := symid.discover(bead), k=stiffness)
    assert model.record.equations[0].random_force.strength == pytest.approx(1, rel=0.03)
    assert_law(symid.discover(bead.rename(columns={"u": "x"}).assign(particle=0)), D=0.5, k=stiffness)
    assert model.validate(bead.assign(u=1.3 * values)).status == "disagrees"


def test_a_slow_camera_is_outlasted():
    places = lfilter([0.5], [1, -0.5], walks(frames=200), axis=0)[20:]
    assert_law(model := symid.discover(table_of(places)), "approximate", D=0.5)
    assert "remember" in model.reason


def test_a_trap_behind_a_slow_filter_is_found_over_longer_steps():
    values = lfilter([0.25], [1, -0.75], walks(1, 100_000, 1, 0.1).ravel())
    assert_law(
        symid.discover(pd.DataFrame({"t": np.arange(100_000) / 10, "u": values})), "approximate", k=0.1
    )


def test_laws_that_the_steps_do_not_have_are_not_identified():
    places, random = walks(axes=1), np.random.default_rng(1)
    mixed = places[0] + (places - places[0]) * random.choice([0.5, 1.5], (400, 1))
    assert "differ" in symid.discover(table_of(mixed)).reason
    for frame, step in enumerate(np.diff(places, axis=0)):
        places[frame + 1] = places[frame] + step + 0.15 * np.sin(places[frame] / 2)
    assert "not linear" in symid.discover(table_of(places), evidence="steps").reason
    assert "another drift" in symid.discover(table_of(drifting()), "u_t = D*laplacian(u)").reason


def test_beads_in_water_diffuse_as_stokes_and_einstein_say(public_data):
    model = symid.discover(public_data / "colloids.csv", spacing={"t": 1 / 24, "x": 1 / 2.85, "y": 1 / 2.85})
    assert model.parameters["D"] == pytest.approx(0.415, rel=0.06) and model.intervals["vx"][0] > 0
    assert {"motion blur", "missed detections"} <= effects(model).keys()


def test_tracks_are_held_out_validated_compared_and_simulated(tmp_path, capsys):
    (table := table_of(drifting(axes=1, noise=0.1))).to_csv(path := tmp_path / "tracks.csv", index=False)
    saved, report = tmp_path / "model.json", tmp_path / "report.html"
    arguments = ["discover", path, "--holdout", "0.3", "--save", saved, "--report", report, "--json"]
    assert main(list(map(str, arguments))) == 0
    validation = json.loads(capsys.readouterr().out)["validation"]
    assert (validation["status"], validation["span"][0]) == ("agrees", pytest.approx(5.6))
    assert [s["name"] for s in validation["statistics"]] == [
        "mean square displacement",
        "distribution of steps",
    ]
    assert main(["validate", str(saved), str(path)]) == 0 and "agrees" in capsys.readouterr().out
    model = symid.load_model(saved)
    assert "diffusivity" in model.validate(table_of(drifting(axes=1) + 0.6 * walks(axes=1, seed=5))).reason
    assert symid.compare(table, {"still": "u_t = D*u_xx", "flow": "u_t = D*u_xx - v*u_x"}).winner == "flow"
    density = model.simulate(table, t=[8, 9], forces={}).u
    assert density.sum("x").values * float(density.x[1] - density.x[0]) == pytest.approx([400, 400], rel=0.02)
