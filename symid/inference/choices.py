"""Every statistical choice of the inference, with its reason. docs/method.md has them as a table.

A misfit is a chi-square, and a cost is -2 ln of a prior probability, so a difference of 6 in their sum is
odds of 20 to 1. A share is a root mean square over that of the left side of the equation.
"""

from math import sqrt

from scipy.special import ndtri

DEVIATIONS_FOR_95 = float(ndtri(0.975))
# A test objects at this level, which a true law can afford. A family of tests shares it (Bonferroni).
TEST_LEVEL = 0.01
# In standard errors: an estimate beyond this is no chance, even as the largest of some hundreds.
SIGNIFICANT = 4.0
# Odds of 20 to 1, as a misfit (Kass and Raftery, J. Am. Stat. Assoc. 90, 773, 1995). It overturns a
# presumption: for the best law, a polynomial, the natural origin, no further constant, or no nuisance.
STRONG_EVIDENCE = 6.0
# A change of the law or of the design must improve its figure of merit by this part, which is beyond scatter.
WORTHWHILE_GAIN = 0.1
# One sum of squares dominates another if it is this many times larger, whatever the errors of the two.
DOMINANCE = 10.0
# Two laws or curves that differ by less than this share are the same for every purpose.
NEGLIGIBLE_SHARE = 1e-3
# More than any misfit, and yet a number to the search.
FORBIDDING_COST = 1e14
# Of any fixed-point iteration, such as reweighting and selecting. Nearly all settle in one or two.
MAX_ROUNDS = 4
# Of one that converges only linearly, such as a damped step or the update of a smoothing weight.
MAX_ITERATIONS = 25
# A screen passes on this many candidates, since the true one may look a little worse than it is.
SHORTLIST = 6
# An iteration has converged once it moves by this much in its natural unit: a chi-square, a degree of
# freedom or a frame.
CONVERGED = 1e-3
# A central difference over this share of a value's spread gives a slope to about eight digits.
DIFFERENCE_SHARE = 1e-4
# A forward difference of a simulation, which has fewer digits than a formula, is over this share of a value.
FORWARD_DIFFERENCE = 1e-6
# So many random draws give the standard deviation of a fitted state within a tenth.
STATE_DRAWS = 48
# Errors below this share of a field's spread are a solver's: neither white nor Gaussian, and no evidence.
NUMERICAL_ERROR = 3e-4
# Solvers and stencils leave a relative error of about this size in any constant, which no residual shows.
LEAST_DEVIATION = 5e-5
# Fewer frames, probes or samples than this along an axis support no derivative, and no statistic.
FEW = 12

# The prior of the terms

# The largest of n chance gains is about 2 ln n; this much more makes a false term a one-in-a-hundred event.
CHANCE_MARGIN = 4.0
# A declared term is likely beforehand, and dropping a true one biases the rest: one chance in ten will do.
DECLARED_MARGIN = 2.0
# Each derivative and each power makes a term a little less likely beforehand.
COST_PER_ORDER = 1.0
# A free curve also pays for each of its directions: above Akaike's 2, so that noise alone does not earn one.
COST_PER_DIRECTION = 3.0
# A built-in curve that no power hints at may mimic the error at a kink. It must win back its cost this often.
CLEAR_CURVE = 2.0
# Polynomials of a field up to this degree are the commonest laws. A formula needs strong evidence to win.
COMMON_DEGREE = 3
# Common terms have up to so many derivatives and powers. A solver's errors are of higher order.
PLAIN_ORDER = 4
# A law with up to the first number of parameters is short, and few laws have more than the second.
FEW_PARAMETERS, MANY_PARAMETERS = 4, 8
# A field whose mean is this many spreads from zero has powers too alike to fit, unless they are centred.
FAR_FROM_ZERO = 5.0
# Of equal spellings about a fitted origin, the one in which that origin is a state of rest is preferred.
CONSTANT_SURCHARGE = 2 * COST_PER_ORDER

# The weights of the moments

# The noise level is estimated at the grid scale and used at the windows' scale: it may be this far off.
LEVEL_UNCERTAINTY = 0.1
# The covariance is a sum over sample points, so its very smallest eigenvalues are not to be trusted.
COVARIANCE_FLOOR = 1e-3
# An instrument that is mostly noise tells little, and many such would reward a law for filtering that noise.
MAX_NOISE_SHARE = 0.7
# Laws whose noise differs by less than this factor share their weights. Beyond it, they are rescaled.
ALIKE_NOISE = 2.0

# The error that is not noise

# A lack of fit counts as this many independent errors. With a term's cost near 14, a term must then remove
# about a third of it.
DISCREPANCY_FREEDOM = 40
# The fit absorbs the part of that error which lies along its terms, so no data can show it. Intervals take
# it to be half as large as the part that is seen.
UNSEEN_DISCREPANCY = DISCREPANCY_FREEDOM / 4
# No term is admitted for less than about this share: solvers are seldom better.
RESOLUTION = 5e-4
# A lack of fit under this share is numerical. It sits at a few sharp places, where a false term easily
# mimics it, so the selection allows for its unseen part too.
NUMERICAL_SHARE = 0.02
# Prior deviation of a truncation error's coefficient, which is 0 for measurements and 1 for plain stencils.
TRUNCATION_SPREAD = 0.5
# Solvers take many steps a frame, so Euler's error is allowed this share. More would pass for diffusion.
EULER_SHARE = 2.5e-3
# Intervals take one of these multiples of that prior. Measurements have no such error, so any has a cost.
NUISANCE_SCALES = (0.0, 0.03, 1.0)
SOLVER = "truncation error"

# Laws that are only roughly true

# A relation that leaves more than this share is one. Different stencils can disagree by as much.
ROUGH_SHARE = 0.05
# Cross-validation takes so many stretches of time in each tile. More would overlap through their windows.
FOLDS = 6

# The design

# A residual under this share of the expected one shows that signal at the grid scale was taken for noise.
OVERESTIMATED_NOISE = 0.4
# A low-order stencil is taken when it lowers the misfit by this much, and its error has a coefficient near 1.
STENCIL_EVIDENCE, STENCIL_TOLERANCE = 8.0, 0.25
# A term with less than this share may be the instrument's work.
SMALL_TERM = 0.1
# So may one with less than this share, if in the whole record it moves the field by less than its spread.
MINOR_TERM = 0.5
# About this share of the light commonly bleaches in a record.
BLEACHED_SHARE = 0.2
# The optics leave no more than this share unexplained.
LARGEST_ARTEFACT = 0.2
# With more noise than this share of its spread, the rate blurs any bend of a transformation of it.
NOISIEST_RATE = 0.15

# Rivals

# So many supports of each size are tried as rivals, and so many rivals are listed.
MAX_RIVALS = 12
# A periodic record fits a delay plus any number of periods. Residuals within this factor are equally good.
EQUAL_FIT = 1.3
# A field is narrow if it varies by under this share of its mean, as a temperature in kelvin does. Its powers
# then act alike, and a formula about zero could fit it only by coincidence.
NARROW_FIELD = 0.05
# Hansen's J test rejects a rival, or a formula beside its spline, at its Bonferroni share of the level.
RIVAL_LEVEL = TEST_LEVEL / MAX_RIVALS

# Hypotheses that a user compares

# With a latent field, differences of misfit have about twice the variance that a known first state would
# give.
LATENT_CAUTION = 2.0
# The best hypothesis is called the winner from this probability.
WINNING_PROBABILITY = 0.95

# Laws that cannot be

# A law is ill-posed if it is so in this share of the states that the data visits.
ILL_POSED_STATES = 0.1
# A coefficient under this share of its largest value counts as none: noise may have given it its sign.
WEAK_COEFFICIENT = 0.2
# A law that leaves under this part of the noise of its terms cancels that noise, which only an identity can.
CANCELLED_NOISE = 0.1

# The verdict

# A law leaves less than half of the left side's variance, beyond the noise, unexplained.
LAWLESS_SHARE = sqrt(0.5)
# Its residual, with all the noise that its terms bring, stays under this part of that variance. Otherwise
# huge coefficients on columns of pure noise could hide any misfit.
NOISIEST_LAW = 0.85
# Solvers and sampling commonly leave this share, in no form that a term could take. Noise may hide it.
DISCRETISATION_SHARE = 0.01
# Stencils cannot be exact either: this part of a second-order stencil's error is allowed for the rest.
TRUNCATION_SHARE = 0.2
# The J test rejects the best law at this level, which leaves room for a noise level that is a little off.
MISFIT_LEVEL = 1e-6
# Sampling is too coarse where a fourth-order stencil is off by this share.
COARSE_SHARE = 0.03
# With fewer rows for each parameter, and for the residual, a fit may be exact by chance.
ROWS_PER_PARAMETER = 8
# z scores. A term needs about four to be found, so below the first figure one of like size could as well have
# been missed, and below the second one that makes an eighth of the whole change.
CLEAR_TERM, CLEAR_LAW = 6.0, 32.0
