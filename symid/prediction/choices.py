"""The choices of the fit by prediction, each with its reason."""

# Limits

# More samples than this take over a gigabyte, with their sensitivities.
MOST_SAMPLES = 1_500_000
# By the number of axes, the fewest and the most functions along each. A line's step costs their cube.
BASIS_SIZES = {1: (16, 160), 2: (12, 72), 3: (10, 20)}
# Of one pass over the record, in multiplications. It is counted, not timed, so any machine gives one result.
MOST_WORK = 2e10
# Beyond this work, about a twentieth of a second, a converged fit is not tried from other starts.
CHEAP_WORK = 1e9
# Each step that has matrices of its own keeps a few. All together may have so many entries: about 300 MB.
MOST_ENTRIES = 1e7
# Splines of degree seven have no more derivatives in space that converge.
HIGHEST_ORDER = 4
# A short check takes at most so many functions of space.
CHECKED_FUNCTIONS = 64

# The simulation

# As a share of a field's spread. Simulations are no more accurate, so cleaner data counts as this noisy.
LEAST_NOISE = 1e-3
# The basis may miss this share of the noise, and then gets this many times the functions: scales that the
# noise hides still act on those that it does not.
PROJECTION_ERROR, SPARE_FUNCTIONS = 0.15, 1.3
# A step from frame to frame may err by a share of its change that lies between these, as the noise allows.
STEP_ERROR = (5e-4, 2e-2)
# Within one substep, a field changes by at most this share of its spread. Its sensitivities are then
# within about a hundredth.
SUBSTEP_CHANGE = 0.3

# The fit

# The model error that the first passes allow, as shares of the variance of the last pass's defects.
RELAXATION = (0.3, 0.03)
# A fit has converged once a step would gain this little of the chi-square, which is a fifth of a deviation.
CONVERGED_GAIN = 0.04
# A rough law has converged once a step would remove less than this share of its misfit: its intervals are far
# wider than its chi-square suggests.
ROUGH_GAIN = 0.01
# Probes may each have an offset if there are up to so many.
MOST_PROBES = 32

# What the residual shows

# A record is cut into so many stretches of time, and its places into at most so many groups.
STRETCHES = 8
# Neighbouring residuals of a right law may correlate this much beyond chance, as no noise is quite white.
TOLERATED_CORRELATION = 0.03
# Beside a law that is only roughly true, a term must lower the error by this share to count as helping.
HELPFUL_GAIN = 0.2
# The same gain, as a share of the variance that is left with the term.
NEEDED_GAIN = (1 - HELPFUL_GAIN) ** -2 - 1
# A constant is loose if its interval is wider than this share of its value, on each side.
LOOSE_CONSTANT = 0.5
