"""Reading the design of a survey."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from copmodels.engine.covariance import Stratified
from copmodels.engine.weights import Frequencies
from copmodels.errors import DataError, InputError, UnsupportedError
from copmodels.fitted.specification import Specification

Columns = Mapping[str, str | ArrayLike]


def _labels(read: Callable[[str | ArrayLike, str], pd.Series], columns: Columns) -> pd.DataFrame:
    """Return each row's stratum and cluster. By default there is one stratum, and each row is a cluster."""
    found = {what: read(values, what).astype(object) for what, values in columns.items()}
    if len({len(labels) for labels in found.values()}) > 1:
        raise InputError("groups and strata must be given for the same rows.")
    frame = pd.DataFrame(found)
    return frame.assign(strata=found.get("strata", 0), groups=found.get("groups", frame.index))


def read_survey(spec: Specification, options: Columns, correction: bool) -> tuple[Specification, Stratified]:
    """Return the specification without any rows that lack a part of the design, and the covariance."""
    columns = {what: options[what] for what in ("strata", "groups") if options.get(what) is not None}
    if not columns:
        raise InputError(
            "cov_type='survey' needs cov_kwds={'groups': ..., 'strata': ...}, or one of the two: each a "
            "column's name, or a label per row."
        )
    if isinstance(spec.weights, Frequencies):
        raise UnsupportedError("A survey's weights are sample_weights=, not freq_weights=.")
    used, everyone = _labels(spec.sample.align, columns), _labels(spec.sample.on_all_rows, columns).dropna()
    if (lost := used.isna().any(axis=1).to_numpy()).any():
        spec, used = spec.of_sample(spec.sample.take(~lost, dropped=int(lost.sum()))), used[~lost]
    strata, names = pd.factorize(used["strata"])
    groups = pd.factorize(strata * len(used) + pd.factorize(used["groups"])[0])[0]
    # Clusters that a subset or missing values leave empty were drawn all the same.
    drawn = everyone.groupby("strata", sort=False)["groups"].nunique().reindex(names).to_numpy(int)
    if (lonely := names[drawn < 2]).size:
        where = f"The stratum {lonely.tolist()[0]!r}" if "strata" in columns else "The survey"
        raise DataError(
            f"{where} has a single sampling unit, so its variance cannot be estimated.",
            "Merge it with a similar stratum. To fit a part of a survey, give all its rows, with subset=.",
        )
    return spec, Stratified(
        groups, strata[np.unique(groups, return_index=True)[1]], drawn, correction=correction
    )
