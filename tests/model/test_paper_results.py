"""From a result to a paper: units, named constants, hypotheses, LaTeX and py-pde."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

import symid
from symid.cli import main
from symid.data.units import displayed
from symid.model.dimensions import Dimensions
from symid.model.typesetting import units_latex
from symid.symbolic.parser import parse_expression
from symid.symbolic.scope import Scope
from symid.systems import add_noise

FISHER = "u_t = D*u_xx + r*u*(1 - u/K)"
HYPOTHESES = {"Fisher": FISHER, "porous": "u_t = D*diff(u/K*u_x, x) + r*u*(1 - u/K)"}
HOSTILE = r"<b>50% & $x_1$ \input{a} #{ 細胞"


def solved(reaction, flux=lambda u: 0.2 * u, duration=6, frames=61, level=0.02):
    x, t = (np.arange(200) + 0.5) / 10, np.linspace(0, duration, frames)
    start = 0.06 + 1.8 * np.exp(-((x - 6) ** 2)) + 0.6 * np.exp(-((x - 14) ** 2) / 0.6)
    weights = dict(enumerate(np.array([-1, 16, -30, 16, -1]) / 0.12, -2))

    def rate(_, u):
        return sum(weight * np.roll(flux(u), move) for move, weight in weights.items()) + reaction(u)

    u = solve_ivp(rate, (0, duration), start, t_eval=t, rtol=1e-7, atol=1e-9).y.T
    axes = {"t": ("t", t, {"units": "s"}), "x": ("x", x, {"units": "mm"})}
    return add_noise(xr.Dataset({"u": (("t", "x"), u, {"units": "cells/mm²"})}, axes), level)


def growth(u):
    return 0.8 * u * (1 - u / 2)


@pytest.fixture(scope="module")
def colony():
    return solved(growth)


@pytest.fixture(scope="module")
def model(colony):
    return symid.Model.from_dict(symid.discover(colony, FISHER).to_dict())


def test_constants_have_their_own_names_and_units(model):
    assert model.parameters == pytest.approx({"D": 0.2, "r": 0.8, "K": 2}, rel=0.02)
    assert [model.units[name] for name in ("D", "r", "K", "u**2")] == [
        "mm^2/s",
        "1/s",
        "cells/mm^2",
        "mm^2/(cells s)",
    ]
    assert "K = 1.99" in str(model) or "K = 2.00" in str(model)


def test_a_derived_number_has_the_spread_of_its_parameters(model):
    speed, names = model.derive("2*sqrt(D*r)"), ["D", "r"]
    mean, covariance = [model.parameters[name] for name in names], model.covariance.loc[names, names]
    draws = 2 * np.sqrt(np.random.default_rng(0).multivariate_normal(mean, covariance, 20000).prod(axis=1))
    assert np.ptp(speed.interval) == pytest.approx(np.ptp(np.quantile(draws, [0.025, 0.975])), rel=0.05)
    assert speed.quantity.to("m/s").magnitude == pytest.approx(8e-4, rel=0.02)
    assert model.derive("r/K").value == pytest.approx(-model.record.equations[0].terms[1].coefficient)


@pytest.mark.parametrize(
    ("formula", "cause"), [("2*q", "q is no parameter"), ("D + r", "units"), ("sqrt(-D)", "no real")]
)
def test_what_cannot_be_derived_is_refused(model, formula, cause):
    with pytest.raises(symid.InputError, match=cause):
        model.derive(formula)


@pytest.mark.parametrize(
    ("ansatz", "law", "truth"),
    [
        (
            "u_t = D*u_xx - V*u/(K + u)",
            {"reaction": lambda u: -0.3 * u / (0.4 + u), "duration": 2},
            {"D": 0.2, "V": 0.3, "K": 0.4},
        ),
        (
            "u_t = D*laplacian(u**m)",
            {"reaction": np.zeros_like, "flux": lambda u: 0.2 * u**1.7},
            {"D": 0.2, "m": 1.7},
        ),
        ("u_t = D*u_xx + r*u*(1 - (u/K)**n)", {"reaction": growth}, {"D": 0.2, "r": 0.8, "K": 2, "n": 1}),
        (
            "u_t = D*diff((u/K)**m*u_x, x) + r*u*(1 - u/K)",
            {"reaction": growth, "flux": lambda u: 0.1 * u**2},
            {"D": 0.4, "m": 1, "r": 0.8, "K": 2},
        ),
    ],
)
def test_an_ansatz_may_be_nonlinear_in_its_constants(ansatz, law, truth):
    model = symid.discover(data := solved(**law), ansatz)
    assert model.parameters == pytest.approx(truth, rel=0.06)
    assert all(
        abs(model.parameters[name] - true) < np.ptp(model.intervals[name]) for name, true in truth.items()
    )
    assert model.validate(data).status == "agrees"


def test_constants_are_fixed_or_bounded(colony):
    fixed = symid.discover(colony, FISHER, constants={"K": 2})
    assert set(fixed.parameters) == {"D", "r"} and fixed.derive("r/K").value == pytest.approx(0.4, rel=0.01)
    bounded = symid.discover(colony, FISHER, constants={"K": (None, 1.9)})
    assert bounded.parameters["K"] == bounded.intervals["K"][1] == 1.9 and bounded.status == "approximate"
    with pytest.raises(symid.InputError, match="k is no constant"):
        symid.discover(colony, FISHER, constants={"k": 2})


def test_a_constant_that_terms_share_ties_them(colony):
    bare = colony.drop_attrs()
    right = symid.discover(bare, "u_t = a*u_xx + b*u - 5*a*b*u**2/2")
    assert right.status == "identified" and right.parameters == pytest.approx({"a": 0.2, "b": 0.8}, rel=0.01)
    assert symid.discover(bare, "u_t = a*u_xx + b*u - a*b*u**2").status == "approximate"


def test_combinations_that_the_data_cannot_separate_are_named(colony):
    model = symid.discover(colony, "u_t = a*b*u_xx + r*u*(1 - u/K)")
    assert set(model.parameters) == {"a*b", "r", "K"} and "cannot separate a, b" in str(model)
    unsaturated = solved(lambda u: -3 * u / (15 + u), duration=2, level=0.03)
    assert "V/K = 0.2" in str(
        model := symid.discover(unsaturated, "u_t = D*u_xx - V*u/(K + u)")
    ) or "V/K = 0.19" in str(model)


@pytest.mark.parametrize("evidence", ["weak", "prediction"])
def test_constants_that_multiply_one_power_get_their_own_values(evidence):
    data = solved(lambda u: 1.5 * u * (1 - u / 2) * (u - 0.5), frames=61 if evidence == "weak" else 7)
    model = symid.discover(data, "u_t = D*u_xx + r*u*(1 - u/K)*(u - a)", evidence=evidence)
    assert model.parameters == pytest.approx({"D": 0.2, "r": 1.5, "K": 2, "a": 0.5}, rel=0.05)


def test_a_fit_by_simulation_gives_only_the_combinations_that_it_can_know():
    data = solved(growth, frames=7).drop_attrs()
    model = symid.discover(data, "u_t = k/(rho*c)*u_xx + r*u - m*u - b*u**2", evidence="prediction")
    sizes = {name: abs(value) for name, value in model.parameters.items()}
    assert sizes == pytest.approx({"k/(c*rho)": 0.2, "m - r": 0.8, "b": 0.4}, rel=0.05)
    assert "cannot separate c, k, m, r, rho" in model.explain()


@pytest.mark.parametrize(
    ("ansatz", "term"), [("u_t = D*u_xx + D*u", r"D\*u"), ("u_t = D*u_xx - u*u_x", r"u\*u_x")]
)
def test_units_that_cannot_agree_name_the_term(colony, ansatz, term):
    with pytest.raises(symid.InputError, match=f"units of the term -?{term}"):
        symid.discover(colony, ansatz)


def test_a_decimal_number_carries_its_unit(colony):
    assert symid.discover(colony, "u_t = 0.2*u_xx + r*u*(1 - u/K)").units["r"] == "1/s"


def test_the_growth_rate_is_one_curve_with_a_band(model):
    (curve,) = model.functions
    assert (abs(growth(np.array(curve.at)) - curve.value) < np.subtract(curve.high, curve.low)).all()
    assert np.ptp([curve.high, curve.low], axis=0).max() < 0.01
    (ax,) = model.plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u (cells/mm²)", "F(u) (cells/(mm² s))")


@pytest.mark.parametrize("law", HYPOTHESES)
def test_compare_prefers_the_true_law(law):
    ranking = symid.compare(solved(growth, *[lambda u: 0.1 * u**2] * (law == "porous")), HYPOTHESES)
    best, other = ranking.to_dict()["models"]
    assert ranking.winner == best["name"] == law and best["probability"] + other[
        "probability"
    ] == pytest.approx(1)
    assert best["forecast_error"] < other["forecast_error"] and ranking.none < 0.3


@pytest.mark.slow
def test_compare_says_when_none_is_right_and_when_it_cannot_tell():
    assert symid.compare(solved(lambda u: growth(u) * (u - 0.3)), HYPOTHESES).none > 0.95
    few = solved(growth, frames=5, level=0.5).isel(x=slice(None, None, 6))
    assert symid.compare(few, HYPOTHESES).winner is None


def test_compare_on_the_command_line(colony, tmp_path, capsys):
    colony.to_netcdf(path := tmp_path / "a.nc")
    flags = [word for name, ansatz in HYPOTHESES.items() for word in ("--ansatz", f"{name}: {ansatz}")]
    assert main(["compare", str(path), *flags, "--constants", "K=1:", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["winner"] == "Fisher"
    assert main(["compare", str(path), *flags[:2]]) == 2


@pytest.fixture(scope="module")
def hostile(colony):
    data = colony.assign(u=colony.u.assign_attrs(units=HOSTILE))
    return symid.compare(data, {HOSTILE: FISHER, "[b]": "u_t = D_0*u_xx + lambda*u"})


def test_users_text_stays_text_in_a_page(hostile, tmp_path):
    symid.report.write_report(hostile[HOSTILE], tmp_path / "a.html")
    for page in (hostile._repr_html_(), (tmp_path / "a.html").read_text()):
        assert "&lt;b&gt;50%" in page and "<b>50" not in page
    assert r"\input" not in hostile.latex_table() + hostile[HOSTILE].latex(uncertainty=True)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(model, hostile, colony, tmp_path):
    models = [
        model,
        hostile[HOSTILE],
        hostile["[b]"],
        symid.discover(colony),
        symid.discover(colony.rename(u="θ_1")),
    ]
    options = [{"symbols": a, "uncertainty": b} for a in (False, True) for b in (False, True)]
    body = [rf"\[{model.latex(**shown)}\]" for model in models for shown in options]
    body += [
        hostile.latex_table(),
        model.latex_table("2*sqrt(D*r)"),
        *(model.latex_table() for model in models),
    ]
    page = [r"\documentclass{article}\usepackage{amsmath}\begin{document}", *body, r"\end{document}"]
    (tmp_path / "a.tex").write_text("\n\n".join(page))
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert run.returncode == 0, run.stdout[-800:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ansatz", "boundary"),
    [(FISHER, None), (FISHER, ("dirichlet=0.5", "neumann=0.1")), ("u_t = D*u_xx + f(u)", "neumann")],
)
def test_py_pde_solves_the_same_law(pde, ansatz, boundary):
    data = solved(lambda u: growth(u) + (ansatz != FISHER) * 0.05 * np.sin(5 * u**2) * u, level=0.002)
    model, start = symid.discover(data, ansatz), (1 + 0.5 * np.cos(np.pi * data.x / 5)).to_dataset(name="u")
    assert bool(model.curves) == (ansatz != FISHER)
    simulated = model.simulate(start, [0, 1], boundary={"x": boundary or "periodic"}).u[-1]
    state = pde.ScalarField(pde.CartesianGrid([(0, 20)], 200, periodic=not boundary), start.u.values)
    theirs = model.to_pde(boundary and {"x": boundary}).solve(
        state, 1, dt=1e-3, tracker=None, backend="numpy"
    )
    np.testing.assert_allclose(theirs.data, simulated, atol=0.01)


@pytest.mark.parametrize(
    ("ansatz", "units"),
    [
        ("u_t = D*u_xx + u*(1 - u/K)/tau", {"K": "µM", "tau": "s"}),
        ("u_t = D*u_xx + r*u*(1 - u/2)", {"r": "1/s"}),
        ("u_t = D*u_xx + α*u*(1 - u/2.0)", {"α": "1/s"}),
    ],
)
def test_units_follow_the_way_that_a_law_is_written(colony, ansatz, units):
    model = symid.discover(colony.assign(u=colony.u.assign_attrs(units="µM")), ansatz)
    assert units.items() <= model.units.items() and model.latex_table().isascii()


def plane_law(rhs, lhs="u_t"):
    """A model on a plane in mm, with this law in place of the saved one."""
    record = json.loads((Path(__file__).parent / "format2" / "units.json").read_text())
    record["equations"][0] |= {"lhs": lhs, "rhs": rhs}
    return symid.Model.from_dict(record)


@pytest.fixture
def pde(monkeypatch):
    """py-pde without numba's compiler, which takes ten seconds for each law."""
    monkeypatch.setattr(pytest.importorskip("numba").config, "DISABLE_JIT", True)
    return pytest.importorskip("pde")


def test_py_pde_applies_the_constant_of_a_wall_to_the_field_alone(pde):
    grid = pde.CartesianGrid([(0, 2 * np.pi), (0, np.pi)], 64, periodic=[True, False])
    x, y = np.moveaxis(grid.cell_coords, -1, 0)
    wave = pde.ScalarField(grid, np.sin(x) * np.sin(y / 2))
    law = plane_law("u_xy + u_yt", "u_tt").to_pde({"y": ("dirichlet=2", "neumann=3")})
    rates = law.evolution_rate(pde.FieldCollection([wave + 2 + 3 * y, wave]))
    np.testing.assert_allclose(rates[1].data, (np.cos(x) + np.sin(x)) * np.cos(y / 2) / 2, atol=0.01)


@pytest.mark.parametrize(
    ("walls", "profile"),
    [
        ("dirichlet=1", lambda x: 1 + np.sin(x)),
        ("neumann", np.cos),
        (("neumann=-0.2", "dirichlet=0.5"), lambda x: np.cos(x / 2) + 0.5 - 0.2 * (x - np.pi)),
    ],
)
def test_py_pde_has_the_rates_of_the_simulation_up_to_each_wall(pde, walls, profile):
    grid = pde.CartesianGrid([(0, np.pi)] * 2, 48, periodic=[False, True])
    x, y = grid.axes_coords
    start = profile(x)[:, None] + np.outer(np.sin(x) ** 3, np.sin(2 * y)) / 5
    model, boundary = plane_law("u_xy + u*u_x + u_xx + u_yy"), {"x": walls, "y": "periodic"}
    run = model.simulate(xr.DataArray(start, {"x": x, "y": y}), [0, 1e-5], boundary=boundary).u.values
    theirs = model.to_pde(boundary).evolution_rate(pde.ScalarField(grid, start)).data
    np.testing.assert_allclose(theirs, (run[1] - run[0]) / 1e-5, atol=0.02 * np.abs(theirs).max())


def test_a_simulation_comes_back_in_the_units_of_its_start(tmp_path):
    model, points = plane_law("0.1*u_xx + 0.1*u_yy"), np.arange(16) * np.pi / 8
    assert model.record.grid["y"].units == "mm"
    axes = {"x": ("x", points, {"units": "mm"}), "y": ("y", points / 1000, {"units": "m"})}
    start = xr.Dataset({"u": (("x", "y"), np.outer(np.sin(points), np.cos(points)))}, axes)
    end = model.simulate(start, [0, 1], periodic="x,y").isel(t=-1, drop=True)
    assert (end.x.units, end.y.units) == ("mm", "m") and np.array_equal(end.y, start.y)
    xr.testing.assert_allclose(end.u, np.exp(-0.2) * start.u, atol=1e-4)
    model.save(law := str(tmp_path / "law.json"))
    start.to_netcdf(path := str(tmp_path / "start.nc"))
    assert (
        main(
            [
                "simulate",
                law,
                path,
                "--until",
                "1",
                "--periodic",
                "x,y",
                "--out",
                out := str(tmp_path / "end.nc"),
            ]
        )
        == 0
    )
    saved = xr.load_dataset(out)
    assert saved.y.units == "m"
    xr.testing.assert_allclose(saved.u.isel(t=-1, drop=True), end.u, atol=1e-4)


@pytest.mark.parametrize("option", [{"accuracy": 3}, {"boundary": "nuemann"}, {"inputs": "w"}])
def test_no_hypothesis_is_blamed_for_an_option_of_all(colony, option):
    with pytest.raises(symid.InputError) as alone:
        symid.fit(colony, FISHER, **option)
    with pytest.raises(symid.InputError) as compared:
        symid.compare(colony, HYPOTHESES, **option)
    assert str(compared.value) == str(alone.value)


def test_a_hypothesis_is_blamed_for_its_own_fault(colony):
    with pytest.raises(symid.InputError, match="The hypothesis broken: "):
        symid.compare(colony, {"Fisher": FISHER, "broken": "u_t = D*(u_xx"})


@pytest.mark.slow
def test_a_hypothesis_may_have_a_sum_of_powers_under_one_constant():
    data = symid.systems.add_noise(symid.systems.fisher(points=128), 0.02)
    laws = {"free": "u_t = D*u_xx + r*u*(1 - u/K)", "tied": "u_t = D*u_xx + r*u*(1 - u)"}
    assert symid.compare(data, laws)["tied"].parameters == pytest.approx({"D": 0.1, "r": 1}, rel=0.02)


def test_a_number_that_a_sum_scales_keeps_its_unit_outside_that_sum():
    scope = Scope(("u",), ())
    dimensions = Dimensions(scope, {"u": "mM"})
    terms = ("0.7*u**2/(1 + 0.7*u**2)", "0.7*u**2/(1 + 0.3*u**2)")
    assert [dimensions.text(dimensions.of(parse_expression(term, scope))) for term in terms] == ["1", "mM^2"]


def test_degrees_are_shown_with_their_sign():
    assert displayed("degC/m^2") == "°C/m²" and "circ" in units_latex("degF")
