"""A saved model against edits, other units and lone frames."""

import json
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
import xarray as xr

import symid


def timed(data, units):
    return data.assign_coords(t=data.t.assign_attrs(units=units))


@pytest.fixture(scope="module")
def model(heat):
    return symid.discover(timed(heat(), "h"), "u_t = D*u_xx")


def test_other_units_are_refused(cli, heat, model):
    model.save("m.json")
    assert model.to_dict()["grid"]["t"] == {"units": "h", "step": pytest.approx(0.05)}
    timed(heat(), "min").to_netcdf("minutes.nc")
    np.save("bare.npy", heat().u.values)
    assert cli("validate", "m.json", "minutes.nc").is_refusal("t in h, but minutes.nc has it in min")
    assert cli("simulate", "m.json", "minutes.nc", "--until", 1, "--out", "o.nc").is_refusal("t in h")
    assert cli("validate", "m.json", "bare.npy", "--dims", "t,x").is_refusal("--spacing t=0.05,x=0.1309")
    with pytest.raises(symid.InputError, match="one at a time"):
        model.validate([heat(), heat()])


def test_a_model_in_cells_remarks_on_a_spacing(heat, model):
    counted = symid.Model.from_dict(model.to_dict() | {"grid": {"x": {"units": "cells", "step": 1}}})
    assert "The model is in cells" in counted.validate(heat()).notes[0]


@pytest.mark.parametrize("start", ["a.csv", "b.csv", "a.nc", "a.npz", "a.npy", "a.npy --dims x"])
def test_a_frame_without_time_is_at_zero(cli, heat, model, start):
    model.save("m.json")
    frame = heat().isel(t=0, drop=True)
    frame.to_dataframe().to_csv("a.csv")
    frame.to_dataframe().to_csv("b.csv", index=False)
    frame.to_netcdf("a.nc")
    np.savez("a.npz", u=frame.u.values, x=frame.x.values)
    np.save("a.npy", frame.u.values)
    outcome = cli("simulate", "m.json", *start.split(), "--until", 1, "--frames", 2, "--out", "o.nc")
    assert outcome.status == 0, outcome.err
    xr.testing.assert_allclose(xr.load_dataset("o.nc"), heat([0, 1]), atol=1e-4)


@pytest.mark.parametrize("name", ["one.png", "one.tif"])
def test_one_picture_is_a_start(cli, model_of, name):
    picture = np.add.outer(np.arange(12), 2 * np.arange(16)).astype(np.uint8)
    imageio.imwrite(name, picture)
    flags = [name, "--until", 1, "--frames", 2, "--out", "o.nc"]
    assert cli("simulate", model_of("-u", axes=["x", "y"], grid={}), *flags).status == 0
    assert xr.load_dataset("o.nc").u.values[-1] == pytest.approx(picture.T / np.e, abs=1e-3)
    assert cli("simulate", model_of("u_xx"), *flags).is_refusal(f"1D in space, but {name} is 2D")


@pytest.mark.parametrize("edit", ["rhs", "sign", "term", "flux", "symbol"])
def test_an_edit_withdraws_the_verdict(heat, model, edit):
    record = model.to_dict()
    (equation,) = record["equations"]
    assert symid.Model.from_dict(record).to_dict() == record
    if edit == "term":
        equation["terms"][0]["coefficient"] = 0.5
    elif edit == "flux":
        equation["conservation_form"] = "5*D*u_xx"
    elif edit == "symbol":
        equation["symbols"][0]["value"] = 0.5
    else:
        equation["rhs"] = "0.5*u_xx" if edit == "rhs" else f"-{equation['rhs']}"
    edited = symid.Model.from_dict(record)
    assert (edited.status, edited.intervals, edited.parameters) == ("approximate", {}, {})
    assert "edited" in edited.reason
    assert edited.covariance is None
    assert symid.Model.from_dict(edited.to_dict()).to_dict() == edited.to_dict()
    if edit != "sign":
        exact = heat(diffusivity=0.5 if edit == "rhs" else 0.1)
        assert edited.validate(exact).error < 1e-4


def test_an_added_term_is_an_edit_and_a_bad_one_names_the_file(cli, heat_file, model):
    record = model.to_dict()
    record["equations"][0]["rhs"] += " - u"
    assert symid.Model.from_dict(record).status == "approximate"
    record["equations"][0]["rhs"] = "u_yy"
    Path("bad.json").write_text(json.dumps(record))
    assert cli("validate", "bad.json", heat_file).is_refusal("bad.json: ")


def test_explain_prints_the_same_for_a_new_and_a_saved_model(cli, heat_file):
    discovered = cli("discover", heat_file, "--explain", "--no-validate", "--save", "m.json")
    explanation = symid.load_model("m.json").explain()
    assert "1. Asked " in explanation and "lack-of-fit: passed" in explanation
    assert explanation in discovered.out
    assert explanation in cli("validate", "m.json", heat_file, "--explain").out
    assert "Decisions" not in cli("validate", "m.json", heat_file).out
    as_json = cli("validate", "m.json", heat_file, "--explain", "--json")
    assert explanation in as_json.err and as_json.json["validation"]["status"] == "agrees"


def test_a_steady_record_is_inconclusive_and_ranks_under_one_that_agrees(cli, heat, heat_file, model_of):
    xr.ones_like(heat()).to_netcdf("steady.nc")
    outcome = cli("validate", model_of("0.1*u_xx"), heat_file, "steady.nc", "--json", "--report", "r.html")
    assert [file["validation"]["status"] for file in outcome.json["files"]] == ["agrees", "inconclusive"]
    assert outcome.json["validation"]["status"] == "inconclusive"
    assert "Re-simulation inconclusive: there is too little to test" in outcome.err
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Re-simulation is inconclusive" in page and "That check was inconclusive" in page
    assert ".inconclusive { --tone" in page
