"""The fit against an unknown delay."""

from matplotlib.axes import Axes

from symid.errors import InputError
from symid.plots.panels import new_axes
from symid.plots.style import DATA, FAINT, MODEL, label, legend
from symid.plots.subjects import FitLike, ModelLike


def plot_delay(fit: FitLike | ModelLike, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the misfit at each delay that was tried, and mark the chosen one and those that fit as well.

    `name` is the delay's name in the ansatz; by default the first.
    """
    source = fit.proposal if isinstance(fit, ModelLike) else fit
    scans = {scan.name: scan for scan in getattr(source, "delays", ())}
    if not scans:
        raise InputError(
            "There is no scan of a delay. Fit an ansatz with an unknown one, as in f(u(t - tau))."
        )
    if name not in (None, *scans):
        raise InputError(f"There is no delay {name!r}. The delays are {', '.join(scans)}.")
    scan = scans[name or next(iter(scans))]
    ax = ax or new_axes(1, 1)[0]
    ax.semilogy(scan.delays, scan.misfit, ".-", color=DATA, linewidth=1, markersize=3)
    ax.axvline(scan.delay, color=MODEL, linewidth=1, label="chosen")
    for number, rival in enumerate(scan.rivals):
        ax.axvline(
            rival.delay, color=FAINT, linestyle="--", linewidth=1, label="" if number else "fits as well"
        )
    title = f"{scan.name} = {scan.delay:.5g} ± {scan.half_width:.2g}"
    label(ax, title, f"delay {scan.name}", "residual over noise")
    legend(ax)
    return ax
