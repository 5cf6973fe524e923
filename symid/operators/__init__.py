"""Linear operators along one axis: stencils, shifts, filters and windows."""
