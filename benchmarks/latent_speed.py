"""The speed and memory of latent fields, beside DeePyMoD."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout

import numpy as np
import peers
import sparse_records as records
import xarray as xr
from against_peers import PUBLIC_LAWS
from apart import discover_apart
from measuring import Settings, Unavailable, timed
from public_files import example

import symid

SAMPLES, NOISE = 1000, 0.1
# The settings of DeePyMoD's own example for Burgers' equation. Its library has powers to 2 and derivatives to
# 3.
LAYERS, LEARNING_RATE, THRESHOLD, MOST_ITERATIONS = [30] * 4, 1e-3, 0.1, 100_000
TERMS = [
    "*".join(filter(None, (power, derivative))) or "1"
    for power in ("", "u", "u**2")
    for derivative in ("", "u_x", "u_xx", "u_xxx")
]


def _deepymod(samples: xr.Dataset) -> peers.Coefficients:
    try:
        import torch
        from deepymod import DeepMoD
        from deepymod.data import Dataset, get_train_test_loader
        from deepymod.model import constraint, func_approx, library, sparse_estimators
        from deepymod.training import sparsity_scheduler, train
    except ImportError:
        raise Unavailable("DeePyMoD is not installed: pip install -e '.[benchmark]'") from None
    torch.qr = torch.linalg.qr  # DeePyMoD calls it by a name that torch has withdrawn
    torch.set_num_threads(1)
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002 (it shuffles with numpy's global generator)
    places, values = np.column_stack([samples.t, samples.x]), samples.u.values[:, None]
    # Its network wants coordinates from -1 to 1, so the coefficients are scaled back afterwards.
    middle, half = (places.max(axis=0) + places.min(axis=0)) / 2, np.ptp(places, axis=0) / 2
    tensors = [torch.tensor(array, dtype=torch.float32) for array in ((places - middle) / half, values)]
    model = DeepMoD(
        func_approx.NN(2, LAYERS, 1),
        library.Library1D(2, 3),
        sparse_estimators.Threshold(THRESHOLD),
        constraint.LeastSquares(),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=LEARNING_RATE, betas=(0.99, 0.99), amsgrad=True)
    scheduler = sparsity_scheduler.TrainTestPeriodic(periodicity=50, patience=200, delta=1e-5)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        loaders = get_train_test_loader(Dataset(lambda: tensors, device="cpu"))
        options = {"log_dir": f"{folder}/", "max_iterations": MOST_ITERATIONS, "delta": 1e-3, "patience": 200}
        train(model, *loaders, optimizer, scheduler, **options)
    coefficients = model.constraint_coeffs(sparse=True, scaled=False)[0].detach().numpy().ravel()
    return {
        term: value * half[1] ** term.count("x") / half[0]
        for term, value in zip(TERMS, coefficients, strict=True)
        if value
    }


def beside_deepymod(settings: Settings) -> Iterator[str]:
    """1,000 samples of burgers.mat at 10% noise. Targets: 10 s, 20 times faster, and no less accurate."""
    samples = records.random_samples(
        example(settings.data, "burgers.mat"), SAMPLES, NOISE, np.random.default_rng(0)
    )
    ours = discover_apart(samples, calls=2)
    truth, (first, warm) = PUBLIC_LAWS["burgers"], ours.cpu
    yield f"symid {first:.2f} s first call, {warm:.2f} s warm; {peers.judged(ours.terms, truth)}"
    seconds, theirs = timed(_deepymod, samples)
    yield f"DeePyMoD {seconds:.0f} s; {peers.judged(theirs, truth)}"
    yield f"times faster, first call: {seconds / first:.0f}"


def latent_growth(_: Settings) -> Iterator[str]:
    """Four times the length of a record, and 35 wells. Targets: 4 times; 60 s and 2 GiB."""
    whole, law = records.buried_probes(0), "u_t = D*u_zz"
    quarter = whole.isel(sample=slice(whole.sizes["sample"] // 4))
    _, short, long = (timed(symid.discover, part, law)[0] for part in (quarter, quarter, whole))
    yield f"24 probes: {short:.1f} s for 2.5 days, {long:.1f} s for 10: {long / short:.1f} times"
    wells = discover_apart(records.wells(0), ansatz="c_t = a*c_x + b*c_xx + d*c_yy")
    yield f"35 wells, terms given: {wells.cpu[0]:.0f} s, peak {wells.peak_mib:.0f} MiB"
