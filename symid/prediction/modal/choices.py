"""The choices of the fit on cells, each with its reason."""

# The modes of so many cells take half a second. A search for the form of a law takes the second number.
MOST_CELLS, PILOT_CELLS = 1600, 450
# A longer record is binned in time. A function of time has a value for each frame.
MOST_FRAMES = 250
# Each frame's gain takes a simulation. So many frames on so many cells take about a second.
MOST_GAINS, GAIN_CELLS = 128, 128
# So many draws of noise show what chance does to a test, and to a constant.
TEST_DRAWS, NOISE_DRAWS = 8, 24
# The variance of the noise is known within this share.
NOISE_UNCERTAINTY = 0.05
