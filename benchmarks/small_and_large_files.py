"""The whole command on a small file, and the reading of large ones."""

import compileall
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import tifffile
from measuring import Settings

import symid

IMPORTS = "import sympy, xarray, scipy.linalg"
# The peak that getrusage reports would include that of the parent process.
PEAK = "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) // 1024)"


def _run(*arguments: object) -> tuple[float, list[str]]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True)
    return time.perf_counter() - start, done.stdout.splitlines()


def start(settings: Settings) -> Iterator[str]:
    """`symid discover` with its validation on Burgers' equation, against three imports, by the clock."""
    compileall.compile_dir(Path(symid.__file__).parent, quiet=1)
    with TemporaryDirectory() as folder:
        symid.systems.add_noise(symid.systems.burgers(), 0.05).to_netcdf(path := Path(folder, "run.nc"))
        pairs = [
            (_run("-m", "symid", "discover", path)[0], _run("-c", IMPORTS)[0])
            for _ in range(3 * settings.repeats)
        ]
    whole, imports = map(statistics.median, zip(*pairs, strict=True))
    yield f"{whole:.2f} s against {imports:.2f} s: {whole / imports:.2f} times as long"


def _measured(label: str, call: str, path: Path) -> str:
    seconds, (*result, peak) = _run("-c", f"import sys, symid; print({call}); {PEAK}", path)
    return f"{label}: {seconds:.1f} s, peak {peak} MiB, {' '.join(result)[:120]}"


def _write_movie(path: Path) -> None:
    """A gigabyte of the exact solution of the heat equation, with D = 0.5 µm²/s, at 2% noise."""
    generator, k = np.random.default_rng(0), 2 * np.pi * np.fft.fftfreq(512, 0.5)
    squares = k[:, None] ** 2 + k[:257] ** 2
    modes = np.fft.rfft2(generator.standard_normal((512, 512))) * np.exp(-4 * squares)
    modes /= np.fft.irfft2(modes).std()
    frames = (
        np.fft.irfft2(modes * np.exp(-0.01 * n * squares)) + 0.02 * generator.standard_normal((512, 512))
        for n in range(1000)
    )
    tifffile.imwrite(
        path,
        (frame.astype("f4") for frame in frames),
        shape=(1000, 512, 512),
        dtype="f4",
        imagej=True,
        resolution=(2, 2),
        metadata={"axes": "TYX", "unit": "um", "finterval": 0.02},
    )


def large_files(settings: Settings) -> Iterator[str]:
    """Each in a process of its own, by the clock, with its imports."""
    with TemporaryDirectory() as folder:
        t, x = (
            axis.ravel() for axis in np.meshgrid(np.arange(2000) / 100, np.arange(1000) / 50, indexing="ij")
        )
        pd.DataFrame({"t": t, "x": x, "u": np.sin(x - t)}).to_csv(
            path := Path(folder, "long.csv"), index=False
        )
        yield _measured("a table of 2 million rows, loaded", "dict(symid.load(sys.argv[1]).sizes)", path)
        symid.systems.tracks(particles=10_000).to_csv(path := Path(folder, "tracks.csv"), index=False)
        yield _measured("a million rows of tracks", "*symid.discover(sys.argv[1]).text()", path)
        _write_movie(path := Path(folder, "movie.tif"))
        yield _measured("a TIFF stack of 1 GB", "*(m := symid.discover(sys.argv[1])).text(), m.status", path)
