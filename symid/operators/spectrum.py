"""The frequencies from which the fit of a periodic drive starts."""

import numpy as np

# The spectrum is sampled this many times more finely than the record resolves.
OVERSAMPLING = 8
# A slower wave than this many periods in the record is a trend.
FEWEST_PERIODS = 0.75


def strongest_frequencies(times: np.ndarray, values: np.ndarray, count: int) -> list[float]:
    """The angular frequencies of the highest peaks in the spectrum of (frames,), below the Nyquist limit.

    Uneven times, and those of several runs, are rounded to the median step.
    """
    from scipy.signal import find_peaks  # slow to import, and most records have no drive

    gaps = np.diff(times)
    step = max(float(np.median(gaps[gaps > 0])), np.ptp(times) / (OVERSAMPLING * len(times)))
    places = np.rint((times - times.min()) / step).astype(int)
    size = OVERSAMPLING * (places.max() + 1)
    power = abs(np.fft.rfft(np.bincount(places, values - values.mean()), size))
    peaks = find_peaks(power, distance=2 * OVERSAMPLING)[0]
    peaks = peaks[peaks >= FEWEST_PERIODS * OVERSAMPLING]
    return (2 * np.pi / (size * step) * peaks[np.argsort(-power[peaks])[:count]]).tolist()


def origin_of_phase(times: np.ndarray) -> float:
    """The time from which a drive's phase is counted: zero, or the first if zero is over a span away.

    From a distant zero, a small change of the frequency could stand in for the phase.
    """
    first = float(times.min())
    return first if abs(first) > np.ptp(times) else 0.0
