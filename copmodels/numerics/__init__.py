"""Derivatives, stable special functions, quadrature and root finding."""
