import pytest
import xarray as xr

from symid import systems


def test_a_flow_is_found_saved_and_simulated(cli):
    flow = systems.navier_stokes(points=48, modes=3, frames=25, duration=2)
    systems.add_noise(flow, 0.02).to_netcdf("flow.nc")
    outcome = cli(
        "discover", "flow.nc", "--vectors", "V=u,v", "--json", "--save", "m.json", "--report", "r.html"
    )
    assert outcome.json["constraints"] and outcome.json["validation"]["status"] == "agrees"
    assert cli("simulate", "m.json", "flow.nc", "--until", "2", "--out", "run.nc").status == 0
    assert float((xr.load_dataset("run.nc").u[-1] - flow.u[-1]).std()) < 0.02 * float(flow.u.std())


def test_controls_come_from_the_flag(cli):
    for power in (1, 2, 3):
        systems.heat(diffusivity=0.05 * power, seed=power).to_netcdf(f"{power}.nc")
    files = "discover", "1.nc", "2.nc", "3.nc", "--ansatz", "u_t = D*P*u_xx"
    record = cli(*files, "--control", "P=1,2,3", "--json").json
    assert record["equations"][0]["parameters"][0]["value"] == pytest.approx(0.05, rel=1e-3)
    assert cli(*files, "--control", "P=1,2").is_refusal("has 2 values, but there are 3 runs")
