import json
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr

import symid
from symid.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not strict JSON"))

    def is_refusal(self, words):
        return self.status == 2 and self.err.count("\n") == 1 and words in self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def heat():
    """An exact solution of u_t = diffusivity*u_xx on a ring. An imaginary diffusivity makes it complex."""

    def solution(t=None, diffusivity=0.1, points=48):
        t = np.linspace(0, 2, 41) if t is None else np.asarray(t, dtype=float)
        x = 2 * np.pi * np.arange(points) / points
        u = sum(np.exp(-diffusivity * k**2 * t[:, None]) * np.sin(k * x + k**2) / k for k in range(1, 5))
        return xr.Dataset({"u": (("t", "x"), u)}, {"t": t, "x": x})

    return solution


@pytest.fixture(scope="session")
def heat_file(heat, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "heat.nc"
    heat().to_netcdf(path)
    return path


@pytest.fixture(scope="session")
def model_of(heat, tmp_path_factory):
    """A saved model with a stated right side."""
    record = symid.discover(heat(), "u_t = D*u_xx").to_dict()

    def save(rhs, lhs="u_t", **changes):
        path = tmp_path_factory.mktemp("model") / "model.json"
        equation = {**record["equations"][0], "lhs": lhs, "rhs": rhs}
        path.write_text(json.dumps({**record, "equations": [equation], "accuracy": {}, **changes}))
        return path

    return save
