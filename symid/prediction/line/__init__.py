"""The scheme for a line or a point: full matrices, and a Kalman smoother."""
