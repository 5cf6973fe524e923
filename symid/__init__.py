"""Find the partial differential equation behind space-time data."""
