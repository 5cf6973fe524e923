"""Joins a dask.distributed cluster for the length of a fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import xarray as xr

from symid.errors import InputError


@contextmanager
def on_cluster(address: str | None, runs: Sequence[xr.Dataset]) -> Iterator[list[xr.Dataset]]:
    """The runs as dask arrays that this scheduler computes. With no address, the runs as they are."""
    if address is None:
        yield list(runs)
        return
    with _join(address):
        # Frames are usually stored whole, so cuts in time alone cost the least reading.
        yield [run.chunk({**dict.fromkeys(run.dims, -1), "t": "auto"}) for run in runs]


def _join(address: str) -> Any:
    try:
        import dask.array  # noqa: F401
        from distributed import Client
    except ImportError:
        raise InputError(
            '--scheduler needs the extra symid[dask]. In the folder of symid, run: pip install ".[dask]"'
        ) from None
    if not address.strip():  # dask would start a cluster of its own
        raise InputError("--scheduler needs an address, as in tcp://HOST:8786.")
    try:
        client = Client(address)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot join a dask scheduler at {address}: {error}. "
            "Check that it runs, and give the address that it printed, as in tcp://HOST:8786."
        ) from None
    return client
