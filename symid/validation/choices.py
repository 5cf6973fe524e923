"""The statistical choices of validation, each with its reason.

A forecast agrees at a lead if its mean square error beyond the noise is at most

    k**2 * (ensemble variance) + discrepancy + resolution + sampling + integration.
"""

# The ensemble

# Each member's rates and lengths are off by this share: that of rounding a coefficient to four digits.
ROUNDING_ERROR = 5e-4
# The error of the pace, and without a covariance that of the lengths, gains this much for each unit of
# noise over spread. It is about the error of a fit.
ERROR_PER_NOISE = 0.04
# k = FACTOR + SURCHARGE / members, like Student's t: a few members give a poor estimate of a variance.
ENSEMBLE_FACTOR, FEW_MEMBERS_SURCHARGE = 1.5, 2.0
# Errors that have outgrown the noise lie in a few growing modes, which multiplies that surcharge.
GROWN_SURCHARGE = 2.0
# Two states that differ by this share of the field's spread have parted, and are compared no further.
PARTED = 0.2

# Errors that a member shares with the forecast, and so cannot show

# Discrepancy: the steps of a solver that made the record may have changed its pace by this share.
PACE_ERROR = 0.005
# Such steps change the shape too. The whole error may be this many times the part along the trajectory.
PACE_MARGIN = 2.0
# Resolution: a forecast may miss this many times the part of the field that is too fine for the grid.
UNRESOLVED_FACTOR = 3.0
# Integration: a few times the tightest tolerance of a step, as a share of the field's spread.
INTEGRATION_ERROR = 3e-5

# The noise

# Its estimate may be too low by this factor, as when it is correlated or varies with the field.
NOISE_MARGIN = 1.25
# Among thousands of values, noise widens the range by about this many standard deviations at each end.
EXTREME_NOISE = 3.0
# A denoised field overshoots its true range by less than this many standard deviations of the noise.
OVERSHOOT = 2.0

# The power of the test

# At some lead, the error plus what is allowed must be below this share of the record's change. A rate that
# is off by a factor of two misses half of the change or more, and a little less once that saturates.
LARGEST_ERROR_BOUND = 1 / 3
# At that lead, what is allowed for the change at unresolved scales must be below this share of the whole
# change. It is a bias, which the error of a wrong coefficient can cancel.
LARGEST_UNRESOLVED = 0.15

# Long-run statistics

# This share of a run is left out, as records often begin far from the attractor.
TRANSIENT = 1 / 3
# A record whose halves differ in distribution by more than this share of its spread has no long run.
STATIONARY = 0.2
# A distance may be this many times that between two samples of one system, or else this small.
SAMPLING_FACTOR, SMALL_DISTANCE = 3.0, 0.1

# Held-out samples

# A prediction may miss by this many of its standard deviations, which a few draws and a prior give roughly.
PREDICTION_FACTOR = 3.0
# Free factors on the terms reject a law at this level, which a true one can afford.
FACTOR_LEVEL = 1e-3
# A term counts as tested if its factor has a smaller deviation than this: half of it would then stand out.
TESTED_FACTOR = 0.2
# Enough digits to find a term in the printed equation.
TERM_DIGITS = 3
