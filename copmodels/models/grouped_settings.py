"""Reading the estimator and the covariance of a model whose rows may come in groups."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from copmodels.engine.covariance import COVARIANCES, Clustered, Covariance, ModelBased, Serial, Stratified
from copmodels.engine.estimators import FULL_LIKELIHOOD, Estimator
from copmodels.engine.groups.panel import Panel
from copmodels.engine.two_way import Crossed
from copmodels.errors import UnsupportedError, choose
from copmodels.fitted.grouped_errors import has_own_errors, require_serial, whole_groups
from copmodels.fitted.specification import Specification
from copmodels.models.settings import read_covariance, read_estimator

Options = Mapping[str, Any] | None


def _over_groups(
    spec: Specification, panel: Panel, tag: str, options: Options
) -> tuple[Specification, Covariance]:
    """Return a covariance that keeps each group's rows together, or follows them through time."""
    if tag == Serial.tag:
        require_serial(spec, "A HAC error")
        spec, covariance = read_covariance(spec, tag, options)
        assert isinstance(covariance, Serial)
        return spec, replace(covariance, order=panel.order)
    if tag not in (Clustered.tag, Stratified.tag):
        raise UnsupportedError(
            f"{tag} errors take the rows to be independent, which those of a group are not.",
            "Leave cov_type out, for the same sandwich over whole groups, or windows of one series.",
        )
    is_own = isinstance(options, Mapping | None) and (options or {}).get("groups") is None
    spec, covariance = read_covariance(
        spec, tag, {**(options or {}), "groups": panel.groups} if is_own else options
    )
    assert isinstance(covariance, Clustered)
    if is_own and tag == Clustered.tag:
        # The panel's own numbers ignore the order of the rows, and so then do a bootstrap's draws.
        return spec, replace(covariance, groups=panel.groups)
    whole_groups(spec, covariance.groups)
    if isinstance(covariance, Crossed):
        whole_groups(spec, covariance.others)
    return spec, covariance


def read_method(
    spec: Specification, estimator: str | None = None, cov_type: str | None = None, options: Options = None
) -> tuple[Specification, Estimator, Covariance]:
    """Return the specification without any rows that lack a cluster, its estimator and its covariance.

    Groups are fitted by full likelihood, and by default get errors that hold if the copula is wrong.
    """
    tag = choose("cov_type", ModelBased.tag if cov_type is None else cov_type, COVARIANCES)
    if (panel := spec.panel) is None:
        spec, covariance = read_covariance(spec, tag, options)
        return spec, read_estimator(spec, estimator), covariance
    if estimator is None and spec.likelihood.is_joined and not spec.likelihood.ranked:
        estimator = FULL_LIKELIHOOD.tag
    chosen = read_estimator(spec, estimator)
    if tag == ModelBased.tag and not (cov_type and has_own_errors(spec, chosen)):
        tag = Serial.tag if panel.is_series else Clustered.tag
    spec, covariance = (
        read_covariance(spec, tag, options)
        if tag == ModelBased.tag
        else _over_groups(spec, panel, tag, options)
    )
    return spec, chosen, covariance
