"""Data that is cut into tiles gives one answer, in memory, from a file, and on a dask cluster."""

import os

import numpy as np
import pytest
import xarray as xr

import symid
from symid import systems
from symid.observation.observations import Experiment
from symid.observation.samples import Domain
from symid.systems.scoring import score

SMALL_TILE = 6000
ANSATZ = "u_t = a*u*u_x + D*u_xx + f(u)"


def discovered(data, ansatz=ANSATZ):
    return symid.discover(Experiment.of(data, tile_points=SMALL_TILE), ansatz)


def boxes_of(data):
    return Domain.of(data, ()).regions(SMALL_TILE)


@pytest.fixture(scope="module")
def data():
    return systems.add_noise(systems.burgers(frames=161), 0.05)


@pytest.fixture(scope="module")
def in_memory(data):
    return discovered(data)


def numbers_of(model):
    (equation,) = model.to_dict()["equations"]
    return [equation["psi"], *(n for t in equation["terms"] for n in (t["coefficient"], *t["interval"]))]


@pytest.mark.parametrize("shape", [(161, 256), (3, 5000), (30_000, 9), (7, 11)])
def test_tiles_cover_every_point_once(shape, data):
    run = data.isel(t=np.zeros(shape[0], int), x=np.zeros(shape[1], int))
    visits = np.zeros(shape, int)
    for tile in boxes_of(run):
        visits[tile["t"], tile["x"]] += 1
        assert visits[tile["t"], tile["x"]].size <= 1.05 * SMALL_TILE
    assert (visits == 1).all()


def test_every_tile_counts(data, in_memory):
    result = score(in_memory.to_dict(), data.attrs["equation"])
    assert result.right
    assert result.error < 0.02
    for tile in boxes_of(data)[::3]:
        changed = data.copy(deep=True)
        changed.u[tile] *= 1.001
        assert numbers_of(discovered(changed)) != pytest.approx(numbers_of(in_memory), rel=1e-7)


def test_a_file_that_is_read_tile_by_tile_gives_the_same_model(data, in_memory, tmp_path):
    data.to_netcdf(tmp_path / "run.nc")
    assert discovered(tmp_path / "run.nc").to_dict() == in_memory.to_dict()


@pytest.mark.slow
def test_a_cluster_gives_the_same_model_for_any_chunks_and_after_losing_a_worker(data, in_memory, tmp_path):
    distributed = pytest.importorskip("distributed")
    lost = tmp_path / "lost"

    class LoseOneWorker(distributed.WorkerPlugin):
        """The first worker to finish a tile's Gram ends abruptly, and that Gram is lost with it."""

        def transition(self, key, start, finish, **details):
            if finish == "memory" and "gram" in str(key):
                try:
                    lost.touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    expected = pytest.approx(numbers_of(in_memory), rel=1e-9, abs=0)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster) as client:
        for chunks in ({"t": -1, "x": -1}, {"t": 17, "x": -1}, {"t": 60, "x": 101}):
            assert numbers_of(discovered(data.chunk(chunks))) == expected
        workers = set(client.nthreads())
        client.register_plugin(LoseOneWorker())
        assert numbers_of(discovered(data.chunk(t=40))) == expected
        assert lost.exists()
        assert len(workers - set(client.nthreads())) == 1


def counting(data, read):
    """The data in dask, as one chunk. Each time that a field is computed, its size joins `read`."""
    pytest.importorskip("dask")

    def counted(chunk):
        read.append(chunk.size)
        return chunk

    lazy = data.chunk()
    return lazy.copy(
        data={name: f.data.map_blocks(counted, meta=np.zeros((0, 0))) for name, f in lazy.items()}
    )


def test_a_second_equation_costs_no_second_reading_of_the_data():
    x, t = np.linspace(0, 12, 200), np.linspace(0, 4, 120)[:, None]
    waves = [(np.exp(-0.1 * k * k * t), k * x + k * k) for k in (0.5, 1.1, 1.9)]
    u, v = (sum(decay * np.sin(phase) * turn(t) for decay, phase in waves) for turn in (np.cos, np.sin))
    pair = xr.Dataset({"u": (("t", "x"), u), "v": (("t", "x"), v)}, {"t": t.ravel(), "x": x})
    noisy, for_one, for_both = systems.add_noise(pair, 0.01), [], []
    discovered(counting(noisy, for_one), "u_t = a*v + D*u_xx")
    model = discovered(counting(noisy, for_both), "u_t = a*v + D*u_xx; v_t = b*u + F*v_xx")
    assert model.parameters == pytest.approx({"a": -1, "b": 1, "D": 0.1, "F": 0.1}, rel=0.02)
    assert sum(for_both) == sum(for_one)


def test_smaller_tiles_cost_no_more_readings_of_a_chunk(data, in_memory):
    for_small, for_large = [], []
    assert discovered(counting(data, for_small)).to_dict() == in_memory.to_dict()
    symid.discover(Experiment.of(counting(data, for_large), tile_points=2 * SMALL_TILE), ANSATZ)
    assert sum(for_small) <= sum(for_large)
