"""The scheme for movies of any size and outline: binned cells, and the modes of their Laplacian."""
