"""The prediction-error method: a law is simulated, and fitted by the difference from the samples."""
