"""The scheme for two or three space axes: Kronecker products, and conjugate gradients."""
