import base64
from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot

import symid
from symid.model.schema import from_builtins
from symid.report import write_report
from symid.report.typesetting import summands

MARKUP = "</pre><script>alert('x')</script> {{ 7*7 }}"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text

    def all(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


@pytest.fixture(scope="module")
def data():
    """An exact solution of u_t = 0.1*u_xx - 0.5*u."""
    t, x = np.linspace(0, 2, 41), 2 * np.pi * np.arange(48) / 48
    u = sum(np.exp(-(0.5 + 0.1 * k**2) * t[:, None]) * np.sin(k * x + k**2) / k for k in range(1, 5))
    return xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x})


@pytest.fixture(scope="module")
def model(data):
    return symid.discover(data, "u_t = D*u_xx + f(u) + c*u_x")


def edited(model, equation=None, **changes):
    record = model.to_dict()
    record["equations"][0] |= equation or {}
    return symid.Model(from_builtins(record | changes))  # as if the fit had found it


@pytest.fixture
def page_of(tmp_path):
    def write(model, **options):
        write_report(model, tmp_path / "page.html", **options)
        return Page(tmp_path / "page.html")

    return write


def test_the_page_is_whole_and_needs_no_network(model, data, page_of):
    figures = pyplot.get_fignums()
    page = page_of(model, validation=model.validate(data), data=data, command="symid discover 'a b.nc'")
    for part in (model.reason, model.latex(), "95% interval", "Dropped terms", "agrees", "discover 'a b.nc'"):
        assert part in page.text
    shown = " | ".join(image["alt"] for image in page.all("img"))
    for part in (
        "f(u)",
        "The data",
        "The simulation",
        "The residual",
        "Forecast error",
    ):
        assert part in shown
    for image in page.all("img"):
        assert b"<svg" in base64.b64decode(image["src"].removeprefix("data:image/svg+xml;base64,"))
    assert len(page.all("math")) == 3
    assert not page.all("script") + page.all("link") and all(a["href"][0] == "#" for a in page.all("a"))
    assert pyplot.get_fignums() == figures


def test_a_loaded_model_shows_its_curves_and_text_stays_text(model, data, page_of):
    loaded = edited(
        model, {"rivals": [MARKUP], "dropped": [MARKUP]}, notes=[MARKUP], reason=MARKUP + "\udc80"
    )
    page = page_of(loaded, validation=MARKUP, data=data.assign_attrs(source=MARKUP), command=MARKUP)
    assert not page.all("script")
    assert page.text.count(MARKUP) >= 6
    assert [image["alt"] for image in page.all("img")] == [
        "The data for u",
        *(f"The function {curve.term}" for curve in model.functions),
    ]


def test_a_fitted_model_alone_leads_with_its_data_beside_its_prediction(model, page_of):
    shown = [image["alt"] for image in page_of(model).all("img")]
    assert shown[:3] == ["The data for u", "The simulation of u", "The residual of u"]


def test_no_law_comes_first_and_offers_nothing_to_copy(model, page_of):
    page = page_of(edited(model, status="none"))
    assert page.text.rindex("No law was found") < page.text.index("not to be used")
    assert not page.all("pre")


def test_a_piecewise_law_is_typeset(model, page_of):
    page = page_of(
        edited(model, {"rhs": "u_xx + Piecewise((0, u < 0.5), (u - 0.5, True))", "curves": []}, ansatz=[])
    )
    assert (len(page.all("math")), len(page.all("mtr"))) == (2, 2)


def test_a_failed_report_leaves_the_old_one(model, tmp_path):
    curve = model.to_dict()["equations"][0]["curves"][0]
    (tmp_path / "page.html").write_text("old")
    with pytest.raises(symid.InputError, match="damaged"):
        write_report(edited(model, {"curves": [curve | {"low": []}]}), tmp_path / "page.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_lines_break_only_between_whole_summands():
    pieces = [r"u_{t} = -2 \cdot 10^{-4}\,u", r"+ \frac{u}{1 + u}", r"- \left(a - \left|b + c\right|\right)"]
    assert summands(" ".join(pieces)) == pieces


def test_digits_follow_the_intervals(model):
    terms = [
        {
            "term": "u/(4.019755799 + u)",
            "coefficient": 2.0062245,
            "interval": [1.9916743, 2.0207748],
            "digits": 3,
        }
    ]
    parameters = [{"name": "f.b", "value": 4.019755799, "interval": [3.7, 4.34], "digits": 2}]
    (equation,) = edited(
        model, {"terms": terms, "parameters": parameters, "psi": 0.999973}
    ).findings.equations
    assert vars(equation.terms[0]) == {
        "name": "u/(4.0 + u)",
        "value": "2.01",
        "interval": "1.992 to 2.021",
        "units": "",
    }
    assert equation.psi == "0.999973"
