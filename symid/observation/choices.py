"""The sizes and levels that the estimators of the samples share, each with its reason."""

from scipy.special import ndtri

# So many values give a variance within 1%, and cost little beside the fit.
LARGE_SAMPLE = 400_000
# So many give a median, a quantile or a rough spectrum.
SMALL_SAMPLE = 20_000
# Fewer frames have no spectrum in time, and show no episode within them.
LONG_RECORD = 40
# A stretch of so many frames has a fourth difference, and tests a law that has three amplitudes to a mode.
FEWEST_FRAMES = 5
# A log of more frames than this is resampled before a law is simulated on it.
LONG_LOG = 3000
# A line of more points, or a record of more frames, is no set of probes that each have errors of their own.
MOST_MEMBERS = 64
# An array of so many values takes 160 MB.
MOST_VALUES = 20_000_000
# A Gaussian process is fitted on blocks of so many neighbours, which span several correlation lengths.
BLOCK_SAMPLES = 200
# A grid that is made from scattered samples or particles has at least so many cells along each axis.
FEWEST_CELLS = 40

# In shares of a field's spread. Noise above the first shapes the design: it needs smoothing, and points must
# be saved. Below the second it does no harm to a fit or a forecast, even if it was overestimated.
NOTABLE_NOISE, HARMLESS_NOISE = 1e-3, 1e-4
# Below this share it is near the rounding error, and following it would only cost time.
NO_NOISE = 1e-6

# Flaws touch at most this share of the values. More are the data's character, as a flat background is.
RARE_SHARE = 0.05
# A range leaves out this share of the values at each end, such as hot pixels.
WILD_SHARE = 0.005
# A bin, a pixel or an axis counts if this share of its samples is known.
KNOWN_SHARE = 0.75
# Samples within this share of an axis from its end have neighbours on one side only.
EDGE_SHARE = 0.03
# A difference of this order is tiny on a resolved field, so that noise, a jump or a kink stands out.
DIFFERENCE_ORDER = 4
# The median absolute value of a standard normal variable.
NORMAL_MAD = float(ndtri(0.75))
