"""Reading the estimator and the covariance that a user asks for."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from copmodels.arguments import checked_count, checked_flag
from copmodels.engine.covariance import COVARIANCES, Clustered, Covariance, ModelBased, Serial, Stratified
from copmodels.engine.estimators import ESTIMATORS, FULL_LIKELIHOOD, TWO_STAGES, Estimator
from copmodels.engine.two_way import Crossed
from copmodels.engine.weights import Frequencies
from copmodels.errors import InputError, UnsupportedError, choose
from copmodels.fitted.fit import default_covariance
from copmodels.fitted.specification import Specification
from copmodels.inference.schemes import cluster_codes
from copmodels.models.surveys import read_survey

KEYWORDS = {Clustered.tag: ("groups",), Stratified.tag: ("groups", "strata"), Serial.tag: ("maxlags",)}


def read_estimator(spec: Specification, tag: str | None) -> Estimator:
    """Return the estimator that a user names; by default, two stages wherever they are consistent."""
    default = FULL_LIKELIHOOD if spec.needs_full_likelihood else TWO_STAGES
    estimator = ESTIMATORS[choose("estimator", default.tag if tag is None else tag, ESTIMATORS)]
    if spec.likelihood.is_joined and estimator is FULL_LIKELIHOOD and spec.likelihood.ranked:
        raise UnsupportedError(
            "The ald and empirical margins join through ranks, so they are fitted in two stages only. "
            "That rules out full ML, which a response used as a regressor needs."
        )
    if spec.likelihood.is_joined and estimator is TWO_STAGES and spec.needs_full_likelihood:
        cause = "a response is a regressor" if spec.is_recursive else "rows lack some responses"
        cause = "entry is delayed" if spec.data.delayed else cause
        cause = "one event ends the follow-up of the other" if spec.ending_pairs else cause
        cause = "there are random effects" if spec.random else cause
        raise UnsupportedError(f"Two stages are inconsistent where {cause}. Use estimator='fml'.")
    return estimator


def _serial(spec: Specification, options: Mapping[str, Any], correction: bool) -> Serial:
    if isinstance(spec.weights, Frequencies):
        raise UnsupportedError("HAC errors need each row to be one period, so they do not take freq_weights.")
    # The rules of Lazarus, Lewis, Stock and Watson (2018), which needs its t law, and of Newey and West.
    usual = 1.3 * spec.nobs**0.5 if correction else 4 * (spec.nobs / 100) ** (2 / 9)
    lags = checked_count(options.get("maxlags", int(usual)), "maxlags", 0)
    return Serial(min(lags, spec.nobs - 1), correction=correction)


def _ways(groups: Any, nobs: int) -> list[Any]:
    """Return each way of clustering, from one column, a list of columns, or a table of them."""
    if len(getattr(groups, "shape", ())) == 2:
        ways = [groups[name] for name in groups.columns] if hasattr(groups, "columns") else list(groups.T)
    elif isinstance(groups, list | tuple) and 0 < len(groups) < min(nobs, 4):
        ways = list(groups) if isinstance(groups[0], str) or is_list_like(groups[0]) else [groups]
    else:
        ways = [groups]
    if len(ways) > 2:
        raise InputError(
            f"groups has {len(ways)} columns, and clusters can cross in two ways at most.",
            "Leave out any that lies within another.",
        )
    return ways


def _clustered(
    spec: Specification, options: Mapping[str, Any], correction: bool
) -> tuple[Specification, Clustered]:
    if "groups" not in options:
        raise InputError(
            "cov_type='cluster' needs cov_kwds={'groups': ...}: a column's name, or a label per row."
        )
    ways = [spec.sample.align(way, "groups") for way in _ways(options["groups"], spec.nobs)]
    if (lost := np.any([labels.isna() for labels in ways], axis=0)).any():
        spec = spec.of_sample(spec.sample.take(~lost, dropped=int(lost.sum())))
    groups, *others = sorted((cluster_codes(labels[~lost]) for labels in ways), key=np.max)
    crossed = Crossed(groups, others[0], correction=correction) if others else None
    # Where one way lies within the other, the coarser says it all.
    if crossed and crossed.cells.max() > crossed.others.max():
        return spec, crossed
    return spec, Clustered(groups, correction=correction)


def read_covariance(
    spec: Specification, cov_type: str, options: Mapping[str, Any] | None
) -> tuple[Specification, Covariance]:
    """Return the specification without any rows whose group is missing, and the covariance."""
    if not isinstance(options, Mapping | None):
        raise InputError("cov_kwds must be a dict, such as {'groups': 'firm'} or {'maxlags': 4}.")
    tag, options = choose("cov_type", cov_type, COVARIANCES), options or {}
    for key in options:
        choose(f"entry of cov_kwds for {tag}", key, (*KEYWORDS.get(tag, ()), "use_correction"))
    correction = checked_flag(options.get("use_correction", True), "use_correction")
    if tag == Clustered.tag:
        return _clustered(spec, options, correction)
    if tag == Stratified.tag:
        return read_survey(spec, options, correction)
    if tag == Serial.tag:
        return spec, _serial(spec, options, correction)
    if tag == ModelBased.tag:
        return spec, default_covariance(spec, correction)
    return spec, COVARIANCES[tag](correction=correction)
