import json
import socket
import sys

import numpy as np
import pytest
import xarray as xr

import symid
from symid.systems import add_noise, reaction_diffusion

ANSATZ = ("--ansatz", "u_t = D*u_xx + c*u_x")


def diffusivity(record):
    (term,) = record["equations"][0]["terms"]
    assert term["term"] == "u_xx"
    return term["coefficient"]


def test_json_is_the_saved_model_with_its_validation(cli, heat_file, tmp_path):
    outcome = cli("discover", heat_file, "--json", "--save", "model.json")
    record = outcome.json
    assert diffusivity(record) == pytest.approx(0.1, rel=1e-4)
    assert record.pop("validation")["status"] == "agrees"
    assert record.pop("files")[0]["understood"] in outcome.err
    assert record == json.loads((tmp_path / "model.json").read_text())


def test_the_answer_fits_on_one_screen_and_the_evidence_is_explained(cli, heat_file):
    outcome = cli("discover", heat_file, *ANSATZ, "--save", "law.json")
    parts = [
        "48 x by 41 t",
        "\nu_t = D*u_xx",
        "\n  D = ",
        "95% interval",
        "identified: ",
        "Re-simulation agrees",
    ]
    places = [outcome.out.index(part) for part in [*parts, "Dropped", "--report report.html", "law.json"]]
    assert places == sorted(places) and len(outcome.out.splitlines()) <= 15
    assert (outcome.status, outcome.err) == (0, "")
    explained = cli("discover", heat_file, *ANSATZ, "--explain").out
    for part in (
        "Dropped: u_x",
        "u_x: a coefficient up to",
        "Psi = ",
        "Noise: ",
        "Decisions:",
        "Boundaries:",
    ):
        assert part in explained and part not in outcome.out


def test_a_report_names_files_and_no_folders(cli, heat, tmp_path):
    (folder := tmp_path / "private").mkdir()
    heat().to_netcdf(folder / "run.nc")
    np.save(folder / "dark.npy", np.zeros(48))
    options = (
        "--instrument",
        f"dark={folder}/dark.npy",
        f"--save={folder}/law.json",
        "--report",
        "private/a.html",
    )
    assert cli("discover", str(folder / "run.nc"), "--ansatz", "u_t = u_xx/K + f(u)", *options).status == 0
    page = (folder / "a.html").read_text()
    assert "private" not in page and "run.nc" in page and "dark=dark.npy" in page and "u_xx/K" in page


def test_white_noise_leads_with_no_law(cli, heat):
    data = heat()
    data["u"].values = np.random.default_rng(0).normal(size=data["u"].shape)
    data.to_netcdf("noise.nc")
    outcome = cli("discover", "noise.nc", "--json", "--report", "page.html")
    assert (outcome.json["status"], outcome.json["validation"]) == ("none", None)
    assert outcome.err.index("No law was found") < outcome.err.index("u_t = ")


def test_each_file_is_validated_and_the_worst_counts(cli, heat, heat_file, model_of):
    heat(diffusivity=0.3, points=40).to_netcdf("other.nc")
    record = cli("validate", model_of("0.1*u_xx"), heat_file, "other.nc", "--json").json
    assert [file["validation"]["status"] for file in record["files"]] == ["agrees", "disagrees"]
    assert record["validation"] == record["files"][1]["validation"]


def test_several_runs_are_fitted_together(cli, heat, heat_file):
    heat(points=40).to_netcdf("other.nc")
    record = cli("discover", heat_file, "other.nc", *ANSATZ, "--periodic", "x", "--json").json
    assert diffusivity(record) == pytest.approx(0.1, rel=1e-4)
    assert record["periodic"] == ["x"]
    assert [file["validation"]["status"] for file in record["files"]] == ["agrees", "agrees"]


def test_the_fit_never_sees_held_out_frames(cli, heat):
    data = heat()
    data["u"][31:] = data["u"][30]
    data.to_netcdf("frozen.nc")
    record = cli("discover", "frozen.nc", *ANSATZ, "--holdout", "25%", "--json").json
    assert diffusivity(record) == pytest.approx(0.1, rel=1e-4)
    assert record["validation"]["status"] == "disagrees"
    assert record["validation"]["span"] == pytest.approx([1.55, 2])


@pytest.mark.parametrize("error", [symid.InputError("no boundary fits"), OverflowError("no boundary fits")])
def test_a_failed_validation_keeps_the_equation(cli, heat_file, monkeypatch, error):
    def fail(*args, **options):
        raise error

    monkeypatch.setattr(symid.Model, "validate", fail)
    record = cli("discover", heat_file, *ANSATZ, "--json", "--save", "model.json").json
    assert record["validation"] is None
    assert "no boundary fits" in record["files"][0]["not_validated"]
    assert symid.load_model("model.json").parameters["D"] == pytest.approx(0.1, rel=1e-4)


def test_reading_flags_and_the_pointwise_method(cli, heat):
    np.save("bare.npy", heat()["u"].values.T)
    flags = ["--dims", "x,t", "--spacing", f"x={2 * np.pi / 48},t=0.05", "--pointwise", "--no-validate"]
    record = cli("discover", "bare.npy", *flags, "--ansatz", "u_t = D*u_xx", "--json").json
    assert diffusivity(record) == pytest.approx(0.1, rel=1e-3)
    assert (record["validation"], record["noise"]) == (None, {"u": 0})


def test_an_input_gets_no_equation(cli, heat):
    heat().assign(v=heat(diffusivity=0.5)["u"].roll(x=7) ** 2).to_netcdf("two.nc")
    record = cli("discover", "two.nc", "--inputs", "v", "--no-validate", "--json").json
    assert [equation["lhs"] for equation in record["equations"]] == ["u_t"]


def test_a_template_becomes_the_closed_form(cli):
    data = reaction_diffusion(lambda u: u * np.cos(u**2), points=256, frames=61, duration=0.6, length=20.0)
    add_noise(data, 0.002).to_netcdf("odd.nc")
    flags = ["--ansatz", "u_t = D*u_xx + f(u)", "--template", "f(u) = a*u*cos(b*u**2)", "--no-validate"]
    outcome = cli("discover", "odd.nc", *flags, "--json")
    values = {entry["name"]: entry["value"] for entry in outcome.json["equations"][0]["parameters"]}
    assert (values["f.a"], abs(values["f.b"])) == pytest.approx((1, 1), rel=0.02)
    assert "cos(" in outcome.err and "f(u) = " in outcome.err


def test_the_demo_finds_swift_hohenberg_and_writes_nothing(cli, tmp_path):
    record = cli("demo", "--json").json
    truth = {"u": -0.9, "u**3": -1, "u_xx": -2, "u_yy": -2, "u_xxxx": -1, "u_xxyy": -2, "u_yyyy": -1}
    coefficients = {term["term"]: term["coefficient"] for term in record["equations"][0]["terms"]}
    assert coefficients == pytest.approx(truth, rel=0.005)
    assert len(record["equations"][0]["dropped"]) == 12
    assert record["validation"]["status"] == "agrees"
    assert not list(tmp_path.iterdir())


def test_a_cluster_gives_the_local_result(cli, heat_file):
    distributed = pytest.importorskip("distributed")
    local = cli("discover", heat_file, *ANSATZ, "--no-validate", "--json").json
    settings = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster:
        record = cli("discover", heat_file, *ANSATZ, "--scheduler", cluster.scheduler_address, "--json").json
        assert cluster.scheduler.n_tasks > 0
    assert diffusivity(record) == pytest.approx(diffusivity(local), rel=1e-9)


def test_a_scheduler_that_does_not_answer(cli, heat_file):
    dask = pytest.importorskip("dask")
    pytest.importorskip("distributed")
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        outcome = cli("discover", heat_file, "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert outcome.is_refusal("Cannot join a dask scheduler")


def test_a_scheduler_needs_the_extra(cli, heat_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert cli("discover", heat_file, "--scheduler", "unused").is_refusal("symid[dask]")


def test_info_reads_and_does_no_more(cli):
    xr.Dataset({"T": (("time", "r"), np.ones((4, 6)))}, {"time": np.arange(4) / 2}).to_netcdf("rod.nc")
    outcome = cli("info", "rod.nc")
    assert outcome.out.split() == ["rod.nc", *symid.load("rod.nc").attrs["understood"].split()]
