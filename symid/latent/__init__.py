"""The second source of evidence: a field on a grid of its own, fitted to the samples together with its law.

This is weak-constraint variational data assimilation. It needs no derivative of the data.
"""
