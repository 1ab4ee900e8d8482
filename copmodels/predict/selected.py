"""What a fit says of the rows that have a response, where others do not."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from copmodels.engine.likelihood import Snapshot
from copmodels.engine.terms import ALL
from copmodels.errors import UnsupportedError
from copmodels.fitted.specification import Specification
from copmodels.margins import Observed
from copmodels.numerics.branches import quiet
from copmodels.numerics.span import Span
from copmodels.predict.entry import span_among_entered

# With the response itself, more would have no exact probability under every copula.
MOST_ANCHORS = 2


def _anchors(spec: Specification, j: int) -> list[int]:
    """Return responses that may have decided whether `j` is seen: its selectors, then any in more rows."""
    chain = [j]
    while chain[-1] in spec.selections:
        chain.append(spec.selections[chain[-1]].by)
    seen = [outcome.seen for outcome in spec.sample.outcomes]
    wider = [k for k, other in enumerate(seen) if other[seen[j]].all() and other.sum() > seen[j].sum()]
    return list(dict.fromkeys([*chain[1:], *wider]))[:MOST_ANCHORS]


@quiet
def span_among_seen(spec: Specification, at: Snapshot, j: int) -> Span:
    """Return a response's span given what may have decided that it is seen. Under the model it is uniform."""
    span = at.spans[j]
    if at.data.delayed:
        return span_among_entered(at, j)
    if at.data.unseen[j] is None or not spec.likelihood.is_joined or not (anchors := _anchors(spec, j)):
        return span
    known = [at.spans[k].where_seen(ALL) for k in anchors]
    params = at.likelihood.dependence.parameters(at.coefs)

    def given(end: np.ndarray) -> np.ndarray:
        below, above = (
            spec.copula.log_likelihood_among([*anchors, j], [*known, side], *params)
            for side in (Span(end, end, open_below=True), Span(end, end, open_above=True))
        )
        return end + below - above

    return span.with_ends(given)


def require_known_covariates(spec: Specification) -> None:
    """Raise unless every response can be drawn in every row."""
    if unknown := spec.unknown_covariates:
        raise UnsupportedError(
            f"This draws new samples from the model, which needs {unknown[0]!r} in every row, and it is "
            "known only in some.",
            "Use bootstrap(kind='pairs') and the residual plots.",
        )


def as_selected(spec: Specification, drawn: Sequence[Observed], lacking: bool = False) -> list[Observed]:
    """Return drawn responses, NaN where their conditions fail and, if `lacking`, where the data lack them."""
    kept = list(drawn)
    for j in spec.formula.order:
        hidden = np.zeros(kept[j].values.shape, bool)
        if selection := spec.selections.get(j):
            hidden |= ~selection.holds(kept[selection.by].values)
        if lacking and (gaps := spec.sample.presence.lacking(spec.responses[j])).any():
            hidden |= spec.used(gaps)
        for k in spec.regressors(j):
            hidden |= np.isnan(kept[k].values)
        if hidden.any():
            kept[j] = kept[j].indexed(partial(np.add, np.where(hidden, np.nan, 0.0)))
    return kept
