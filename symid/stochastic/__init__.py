"""The third source of evidence: increments between frames, for a law that has a random force."""
