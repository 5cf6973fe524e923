import numpy as np
import pytest
import xarray as xr
from scipy.special import erf, erfc

OPTIONS = "--initial", "0", "--domain", "x=0:inf", "--boundary", "x=C = Max(a, 0):neumann"


def write_table(name, header, first, second):
    noise = 0.003 * np.random.default_rng(0).normal(size=len(second))
    np.savetxt(name, np.c_[first, second + noise], "%.5f", ",", header=header, comments="")


def parameters(outcome):
    return {p["name"]: p["value"] for p in outcome.json["equations"][0]["parameters"]}


@pytest.mark.long
def test_a_lone_probe_is_fitted_saved_validated_and_simulated(cli):
    t = np.arange(1.0, 80)
    write_table("probe.csv", "time (min),C3cm", t, 2 * erfc(3 / np.sqrt(4 * 0.2 * t)))
    found = cli("discover", "probe.csv", "--ansatz", "C_t = D*C_xx", *OPTIONS, "--save", "m.json", "--json")
    assert parameters(found) == pytest.approx({"D": 0.2, "a": 2}, rel=0.01)
    assert cli("validate", "m.json", "probe.csv", "--json").json["validation"]["status"] == "agrees"
    other = cli("validate", "m.json", "probe.csv", "--initial", "0.1", "--json")
    assert other.json["validation"]["status"] == "disagrees"
    assert cli("simulate", "m.json", "--until", "50", "--out", "run.nc").status == 0
    last = xr.load_dataset("run.nc").C.isel(t=-1)
    assert last.values == pytest.approx(2 * erfc(last.x.values / np.sqrt(40)), abs=0.01)
    laws = "--ansatz", "plain: C_t = D*C_xx", "--ansatz", "fast: C_t = 0.3*C_xx"
    assert cli("compare", "probe.csv", *laws, *OPTIONS, "--json").json["winner"] == "plain"


def test_a_lone_profile_takes_its_time_and_is_steady_without_one(cli):
    x = np.linspace(0, 10, 50)
    write_table("couple.csv", "x,u", x, (1 + erf((x - 4) / np.sqrt(4 * 0.01 * 100))) / 2)
    step = "--ansatz", "u_t = D*u_xx", "--initial", "Heaviside(x - x0)"
    found = cli("discover", "couple.csv", *step, "--at", "t=100", "--report", "r.html", "--json")
    assert parameters(found) == pytest.approx({"D": 0.01, "x0": 4}, rel=0.02)
    assert cli("discover", "couple.csv", *step).is_refusal("--at t=100")
    write_table("steady.csv", "x,T", x, np.exp(-x / 3))
    found = cli("discover", "steady.csv", "--ansatz", "T_xx = T/L**2", "--boundary", "x=T = 1:data", "--json")
    assert abs(parameters(found)["L"]) == pytest.approx(3, rel=0.01)
