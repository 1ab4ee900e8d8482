"""Likelihood assembly, optimisation, covariance and sampling: arrays in, arrays out."""
