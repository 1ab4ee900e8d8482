"""Copula regression, Bayesian copula SUR quantile regression and copula path analysis."""
