"""Bayesian copula seemingly unrelated quantile regression."""

from copmodels.models.suqr.model import SUQR

__all__ = ["SUQR"]
