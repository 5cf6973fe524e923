"""The instrument as a list of effects, each of which stands between the true fields and their samples."""
