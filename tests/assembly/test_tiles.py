"""Data that is cut into tiles gives one answer, in memory, from a file, and on a dask cluster."""

import os

import numpy as np
import pytest
import xarray as xr

import symid
from symid import systems
from symid.assembly import streaming, tiles
from symid.systems.scoring import score

SMALL_TILE = 6000
ANSATZ = "u_t = a*u*u_x + D*u_xx + f(u)"


@pytest.fixture(scope="module", autouse=True)
def small_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "TILE_POINTS", SMALL_TILE)
        yield


@pytest.fixture(scope="module")
def data():
    return systems.add_noise(systems.burgers(frames=161), 0.05)


@pytest.fixture(scope="module")
def in_memory(data):
    return symid.discover(data, ANSATZ)


def numbers_of(model):
    (equation,) = model.to_dict()["equations"]
    return [equation["psi"], *(n for t in equation["terms"] for n in (t["coefficient"], *t["interval"]))]


@pytest.mark.parametrize("shape", [(161, 256), (3, 5000), (30_000, 9), (7, 11)])
def test_tiles_cover_every_point_once(shape, data):
    run = data.isel(t=np.zeros(shape[0], int), x=np.zeros(shape[1], int))
    visits = np.zeros(shape, int)
    for tile in tiles.tiles_of(run, ("t", "x")):
        visits[tile["t"], tile["x"]] += 1
        assert visits[tile["t"], tile["x"]].size <= 1.05 * SMALL_TILE
    assert (visits == 1).all()


def test_every_tile_counts(data, in_memory):
    result = score(in_memory.to_dict(), data.attrs["equation"])
    assert result.right
    assert result.error < 0.02
    for tile in tiles.tiles_of(data, ("t", "x"))[::3]:
        changed = data.copy(deep=True)
        changed.u[tile] *= 1.001
        assert numbers_of(symid.discover(changed, ANSATZ)) != pytest.approx(numbers_of(in_memory), rel=1e-7)


def test_a_file_that_is_read_tile_by_tile_gives_the_same_model(data, in_memory, tmp_path):
    data.to_netcdf(tmp_path / "run.nc")
    assert symid.discover(tmp_path / "run.nc", ANSATZ).to_dict() == in_memory.to_dict()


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
            assert numbers_of(symid.discover(data.chunk(chunks), ANSATZ)) == expected
        workers = set(client.nthreads())
        client.register_plugin(LoseOneWorker())
        assert numbers_of(symid.discover(data.chunk(t=40), ANSATZ)) == expected
        assert lost.exists()
        assert len(workers - set(client.nthreads())) == 1


def test_the_equations_of_a_system_share_one_reading_of_each_tile(monkeypatch):
    x, t = np.linspace(0, 12, 200), np.linspace(0, 4, 120)[:, None]
    waves = [(np.exp(-0.1 * k * k * t), k * x + k * k) for k in (0.5, 1.1, 1.9)]
    u, v = (sum(decay * np.sin(phase) * turn(t) for decay, phase in waves) for turn in (np.cos, np.sin))
    pair = xr.Dataset({"u": (("t", "x"), u), "v": (("t", "x"), v)}, {"t": t.ravel(), "x": x})
    starts = []

    def read_fields(part, grid):
        starts.append(tuple(points[0] for points in grid.points))
        return tiles.read_fields(part, grid)

    monkeypatch.setattr(streaming, "read_fields", read_fields)
    model = symid.discover(systems.add_noise(pair, 0.01), "u_t = a*v + D*u_xx; v_t = b*u + F*v_xx")
    assert model.parameters == pytest.approx({"a": -1, "b": 1, "D": 0.1, "F": 0.1}, rel=0.02)
    assert len(starts) == len(set(starts)) == len(tiles.tiles_of(pair, ("t", "x"))) - 2


def test_a_chunk_is_not_computed_anew_for_each_tile_in_it(data, in_memory):
    pytest.importorskip("dask")
    computed = []

    def counted(chunk):
        computed.append(chunk.size)
        return chunk

    lazy = data.chunk()
    lazy["u"] = lazy.u.copy(data=lazy.u.data.map_blocks(counted, meta=lazy.u.values[:0, :0]))
    assert symid.discover(lazy, ANSATZ).to_dict() == in_memory.to_dict()
    # Once to scout, once for each of the two tiles of the plan, and once for all others.
    assert sum(computed) <= 4 * data.u.size < len(tiles.tiles_of(data, ("t", "x"))) * data.u.size
