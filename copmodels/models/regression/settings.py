"""Reading the estimator and the covariance that a user asks for."""

from collections.abc import Mapping
from typing import Any

from copmodels.arguments import checked_count
from copmodels.engine.covariance import COVARIANCES, Clustered, Covariance, ModelBased, Serial
from copmodels.engine.estimators import ESTIMATORS, FULL_LIKELIHOOD, TWO_STAGES, Estimator
from copmodels.engine.weights import Frequencies
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.fit import default_covariance
from copmodels.fitted.specification import Specification
from copmodels.inference.schemes import cluster_codes

KEYWORDS = {Clustered.tag: ("groups", "use_correction"), Serial.tag: ("maxlags", "use_correction")}


def read_estimator(spec: Specification, tag: str | None) -> Estimator:
    """Return the estimator that a user names; by default, two stages wherever they are consistent."""
    default = FULL_LIKELIHOOD if spec.is_recursive else TWO_STAGES
    estimator = ESTIMATORS[choose("estimator", tag or default.tag, ESTIMATORS)]
    if spec.likelihood.is_joined and estimator is FULL_LIKELIHOOD and spec.likelihood.ranked:
        raise UnsupportedError(
            "The ald and empirical margins join through ranks, so they are fitted in two stages only. "
            "That rules out full ML, which a response used as a regressor needs."
        )
    if spec.likelihood.is_joined and estimator is TWO_STAGES and spec.is_recursive:
        raise UnsupportedError(
            "Two stages are inconsistent where a response is a regressor. Use estimator='fml'."
        )
    return estimator


def _serial(spec: Specification, options: Mapping[str, Any]) -> Serial:
    if isinstance(spec.weights, Frequencies):
        raise UnsupportedError("HAC errors need each row to be one period, so they do not take freq_weights.")
    lags = checked_count(options.get("maxlags", int(4 * (spec.nobs / 100) ** (2 / 9))), "maxlags", 0)
    return Serial(min(lags, spec.nobs - 1), bool(options.get("use_correction", False)))


def _clustered(spec: Specification, options: Mapping[str, Any]) -> tuple[Specification, Clustered]:
    if "groups" not in options:
        raise InputError(
            "cov_type='cluster' needs cov_kwds={'groups': ...}: a column's name, or a label per row."
        )
    labels = spec.sample.align(options["groups"], "groups")
    if (lost := labels.isna().to_numpy()).any():
        spec = Specification(spec.sample.take(~lost, dropped=int(lost.sum())), spec.margins, spec.family)
    return spec, Clustered(cluster_codes(labels.dropna()), bool(options.get("use_correction", True)))


def read_covariance(
    spec: Specification, cov_type: str, options: Mapping[str, Any]
) -> tuple[Specification, Covariance]:
    """Return the specification without any rows whose group is missing, and the covariance."""
    tag = choose("cov_type", cov_type, COVARIANCES)
    for key in options:
        choose(f"entry of cov_kwds for {tag}", key, KEYWORDS.get(tag, ()))
    if tag == Clustered.tag:
        return _clustered(spec, options)
    if tag == Serial.tag:
        return spec, _serial(spec, options)
    return spec, default_covariance(spec) if tag == ModelBased.tag else COVARIANCES[tag]()
