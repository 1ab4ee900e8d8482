"""The weights of nodes, which change with the coefficients while the nodes stay where they are."""

from collections.abc import Sequence

import numpy as np

from copmodels.copulas.rectangles import rectangle
from copmodels.margins import Margin
from copmodels.numerics.jet import Floats
from copmodels.numerics.span import Span
from copmodels.predict.conditioning import likelihood
from copmodels.predict.given import Conditions
from copmodels.predict.nodes import Nodes
from copmodels.predict.scenario import Distribution, Joint, among


class _Repeated(Margin):
    """Another margin, found once for each set of `copies` among a run of nodes."""

    def __init__(self, margin: Margin, copies: np.ndarray) -> None:
        self.margin, (_, self.firsts, self.places) = margin, np.unique(copies, True, True)

    def _distinct(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return [a if np.shape(a)[-1:] in ((), (1,)) else a[..., self.firsts] for a in arrays]

    def _repeated(self, array: np.ndarray) -> np.ndarray:
        return array if array.shape[-1] == 1 else array.take(self.places, axis=-1)

    def log_density(self, y: np.ndarray, *params: np.ndarray) -> np.ndarray:  # type: ignore[override]
        return self._repeated(self.margin.log_density(*self._distinct(y, *params)))

    def span(self, y: np.ndarray, *params: np.ndarray) -> Span:  # type: ignore[override]
        return self.margin.span(*self._distinct(y, *params)).indexed(self._repeated)


class NodeWeights:
    """Gives the weights of a run of `nodes`, whose values are among the `stated` ones."""

    def __init__(self, nodes: Nodes, stated: Conditions) -> None:
        self.nodes, self.stated = nodes, stated
        self._kept: tuple[slice, dict[int, Margin]] = slice(0), {}

    def _margins(self, joint: Joint, run: slice) -> dict[int, Distribution[Margin]]:
        if self._kept[0] != run:
            copies = self.nodes.copies.items()
            self._kept = run, {j: _Repeated(joint.margins[j].family, own[run]) for j, own in copies}
        return {j: Distribution(self._kept[1].get(j, m), params) for j, (m, params) in joint.margins.items()}

    def __call__(self, joint: Joint, run: slice) -> Floats:
        margins, values = self._margins(joint, run), self.nodes.values
        both_drawn = len(values) == len(self.stated.responses) == 2
        if not (both_drawn and all(joint.margins[j].family.support.discrete for j in values)):
            return self.nodes.sizes[run] * likelihood(joint._replace(margins=margins), self.stated, run)
        # These chances add up to one, so tiny ones need not be integrated for their digits.
        spans: Sequence[Span] = [
            margins[j].family.span(y[run], *margins[j].params) for j, y in values.items()
        ]
        pair, params = among(joint.copula, list(values))
        return self.nodes.sizes[run] * np.maximum(rectangle(pair, spans, params), 0.0)
