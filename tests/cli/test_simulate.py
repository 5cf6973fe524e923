import numpy as np
import pytest
import xarray as xr

import symid
from symid.systems import add_noise


def simulated(cli, *arguments):
    outcome = cli("simulate", *arguments, "--out", "result.nc")
    assert outcome.status == 0, outcome.err
    return xr.load_dataset("result.nc", auto_complex=True)


@pytest.mark.parametrize(
    ("flags", "times"),
    [
        ([], np.linspace(0, 3, 61)),
        (["--frames", 4], [0, 1, 2, 3]),
        (["--from", 1.01, "--frames", 3], [1, 2, 3]),
        (["--from", "last", "--frames", 2], [2, 3]),
    ],
)
def test_it_follows_the_exact_solution(cli, heat, heat_file, model_of, flags, times):
    result = simulated(cli, model_of("0.1*u_xx"), heat_file, "--until", 3, *flags)
    xr.testing.assert_allclose(result, heat(times), atol=1e-5)
    assert result.attrs["status"] == "completed"


def test_one_frame_is_enough(cli, heat, model_of):
    heat([0]).to_netcdf("frame.nc")
    result = simulated(cli, model_of("0.1*u_xx"), "frame.nc", "--until", 1)
    xr.testing.assert_allclose(result, heat(np.linspace(0, 1, 101)), atol=1e-5)


def test_a_complex_result_can_be_read_again(cli, heat, model_of):
    heat(diffusivity=0.1j).to_netcdf("wave.nc", auto_complex=True)
    simulated(cli, model_of("0.1*I*u_xx"), "wave.nc", "--until", 2)
    xr.testing.assert_allclose(symid.load("result.nc"), heat(diffusivity=0.1j), atol=1e-5)


@pytest.mark.parametrize("crop", [slice(None), slice(5, 35)])
def test_the_start_is_denoised_unless_raw(cli, heat, model_of, crop):
    truth = heat().isel(x=crop)
    noisy = add_noise(truth, 0.1)
    noisy.to_netcdf("noisy.nc")
    arguments = (model_of("0.1*u_xx"), "noisy.nc", "--from", 0.5, "--until", 2)
    raw, clean = simulated(cli, *arguments, "--raw"), simulated(cli, *arguments)
    errors = [np.std(result["u"].values[0] - truth["u"].values[10]) for result in (raw, clean)]
    assert raw["u"].values[0] == pytest.approx(noisy["u"].values[10])
    assert errors[1] < errors[0] / 2
    assert clean.attrs["boundary"] == raw.attrs["boundary"]


def test_walls_set_the_steady_state(cli, heat_file, model_of):
    walls = ["--boundary", "x=dirichlet=1:dirichlet=3"]
    result = simulated(cli, model_of("u_xx"), heat_file, "--until", 40, "--frames", 2, *walls)
    assert result["u"].values[-1] == pytest.approx(np.linspace(1, 3, 48), abs=1e-3)


def test_a_map_takes_whole_steps(cli, heat, model_of):
    heat(np.arange(4)).to_netcdf("map.nc")
    result = simulated(cli, model_of("0.5*u", lhs="u(t + 1)"), "map.nc", "--until", 5.5)
    assert result["u"].values == pytest.approx(0.5 ** np.arange(6)[:, None] * heat([0])["u"].values)


def test_a_delay_starts_once_it_has_its_history(cli, heat_file, model_of):
    result = simulated(cli, model_of("-u(t - 0.5)"), heat_file, "--until", 1)
    assert result["t"].values[0] == pytest.approx(0.5)


def test_a_blow_up_saves_the_frames_before_it(cli, heat, heat_file, model_of):
    outcome = cli("simulate", model_of("u**2"), heat_file, "--until", 5, "--out", "result.nc")
    result = xr.load_dataset("result.nc")
    assert (outcome.status, result.attrs["status"]) == (0, "diverged")
    assert f"Simulation diverged: {result.attrs['reason']}" in outcome.out
    assert result["t"].values[-1] == pytest.approx(1 / heat([0])["u"].values.max(), abs=0.1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--until", 0], "not after the start"),
        (["--until", "nan"], "give a time"),
        (["--from", 9], "outside the file"),
        (["--frames", 10**9], "would not fit in memory"),
        (["--out", "result.csv"], "must end in .nc"),
        (["--boundary", "x=sticky"], "Cannot read the boundary condition"),
        (["--boundary", "y=neumann"], "the space axes are: x"),
        (["--boundary", "x=periodic:neumann"], "both ends"),
        (["--boundary", "x=neumann", "--periodic", "x"], "two conditions"),
        (["--field", "T=u"], "--field u=NAME"),
    ],
)
def test_bad_input_leaves_the_old_result(cli, heat_file, model_of, tmp_path, flags, words):
    (tmp_path / "result.nc").write_text("old")
    outcome = cli("simulate", model_of("u_xx"), heat_file, "--until", 1, "--out", "result.nc", *flags)
    assert outcome.is_refusal(words), outcome.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
