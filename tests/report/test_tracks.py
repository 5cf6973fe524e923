"""What is said and drawn of tracks, whose law is fitted without a grid."""

import numpy as np
import pandas as pd
import pytest

import symid


def table_of(places):
    frame, particle = np.indices(places.shape[:2]).reshape(2, -1)
    x, y = places.reshape(-1, 2).T
    return pd.DataFrame({"frame": frame, "particle": particle, "x": x, "y": y})


@pytest.fixture(scope="module")
def walks():
    """In pixels and frames, D = 2."""
    random = np.random.default_rng(0)
    return table_of(random.uniform(0, 300, (40, 2)) + random.normal(0, 2, (100, 40, 2)).cumsum(axis=0))


def test_a_fit_is_reported_drawn_and_validated_in_the_units_of_its_spacing(walks, tmp_path):
    model = symid.discover(walks, spacing=(spacing := "x=0.5um,y=0.5um,t=0.1s"))
    assert model.derive("D in um^2/ms").value == pytest.approx(5e-3, rel=0.05)
    assert model.validate(walks, spacing=spacing).status == "agrees"
    assert len(symid.report.write_figures(model, tmp_path)) == 2
    symid.report.write_report(model, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "is periodic" not in page and "were spaced by" not in page


def test_a_scale_for_one_axis_alone_is_refused(walks):
    with pytest.raises(symid.InputError, match="but not y"):
        symid.load(walks, spacing="x=0.5")


def test_steps_of_noise_alone_can_be_explained_and_saved(tmp_path):
    random = np.random.default_rng(0)
    model = symid.discover(table_of(random.uniform(0, 300, (12, 2)) + random.normal(size=(300, 12, 2))))
    assert model.status == "none" and "own trap" in model.explain()
    model.save(tmp_path / "model.json")
    assert symid.load_model(tmp_path / "model.json").reason == model.reason
