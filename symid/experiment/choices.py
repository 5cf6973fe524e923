"""The choices of the fit of a described experiment, each with its reason."""

# Limits

# By the number of space axes: the unknowns of the finest mesh, whose factorisation takes under a second.
MOST_UNKNOWNS = (100, 1500, 4000, 2500)
# Of a larger record so many samples are drawn. Their sensitivities take about 100 MB.
MOST_SAMPLES = 100_000
# Of a run whose walls or inputs have more knots in time, stretches with so many in all are simulated.
MOST_KNOTS = 2000
# The search for starting values sees so many samples of each window.
PILOT_SAMPLES = 1500
# An undeclared initial state or wall is fitted with the law if it has at most so many coefficients.
MOST_NUISANCE = 64

# The mesh

# By the number of space axes: the cells across the sampled region on the coarsest mesh, and how many times
# smaller they are at a wall or a jump.
CELLS, GRADING = (0, 20, 8, 4), (0, 12, 3, 1.5)
# By the number of space axes: the parts into which a cell is cut to integrate a jump.
SUBCELLS = (1, 8, 3, 1)
# On the coarsest mesh, an infinite line ends this many sampled lengths away.
FAR = 300.0

# The time steps

# A step may err by this share of a field's size in the search, and at most in the fit.
LOOSEST_TOLERANCE = 1e-2
# A source that moves takes at least so many steps, or one could pass over it.
FEWEST_FORCED_STEPS = 50

# The fit

# So many starting values are tried, and the best few of them improved.
STARTS, IMPROVED_STARTS = 24, 4
# A record with an undeclared initial state is searched on three of so many windows.
PILOT_WINDOWS = 8
# Within one window, an error of the initial state may grow by e to this power. More makes the fit stiff.
MOST_GROWTH = 2.5
# An unknown curve has so many knot intervals. Its penalty sets how many of them it uses.
CURVE_INTERVALS = 20
# The mesh and the steps are refined until that moves no constant by this many standard deviations.
HARMLESS_SHIFT = 0.4
# A record or a result is held whole, in double precision. So many values take 400 MB.
MOST_VALUES = 50_000_000
