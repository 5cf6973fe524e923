"""The shares below which a number in double precision is taken for rounding error."""

# Of the largest number, after a chain of arithmetic that may have lost half the digits.
ROUNDING = 1e-9
# Of a step: a ratio of two lengths or times that is this close to a whole number is that number.
STEP_ROUNDING = 1e-6
