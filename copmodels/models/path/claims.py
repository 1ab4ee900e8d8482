"""What the summary of a path model may say: of mediation, of moderation, and of each path."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pandas as pd

from copmodels.models.path.findings import PathFindings
from copmodels.models.path.routes import KINDS, Route, is_focal, moderated
from copmodels.models.path.specification import covariate_design
from copmodels.models.path.summary import few_routes
from copmodels.models.path.tables import moderator_name, usual_values
from copmodels.reporting.claims import Claim, Topic
from copmodels.reporting.figures.axes import spelled
from copmodels.reporting.prose import Writer, clarity, excludes
from copmodels.reporting.wording import joined, listed, only_if

CAUTION = "The paths are associations under the stated diagram, whose arrows the data cannot confirm."
MOST_ROUTES = 4


def _opened(prefix: str, text: str) -> str:
    """Return a sentence that starts in lower case, after any prefix."""
    return prefix + text if prefix else text[0].upper() + text[1:]


class PathClaims:
    """The claims of one path model. Effects are standardised unless they say otherwise."""

    def __init__(self, findings: PathFindings, writer: Writer, focus: Sequence[str]) -> None:
        self.findings, self.writer, self.focus = findings, writer, focus
        self.spec, self.structure, self.alpha = findings.spec, findings.spec.structure, findings.alpha
        self.names, self.outcome = list(map(self._name, range(self.structure.size))), self.structure.outcome

    def _name(self, v: int) -> str:
        """Return a column's label. A contrast with a reference level names both levels."""
        structure, labels = self.structure, self.writer.labels
        name, code = structure.names[v], structure.terms[v][0]
        is_contrast = v in structure.covariates and v not in structure.products and name != code
        if not is_contrast or labels.is_given(name):
            return labels(name)
        reference = covariate_design(self.spec.sample, code).references.get(code)
        if reference is None:
            return labels(name)
        factor, level = self.spec.sample.factor(code), name.removeprefix(f"{code}[T.").removesuffix("]")
        column, *others = factor.variables
        is_own = not others and set(factor.levels or ()) <= set(self.spec.frame[column])
        subject = column if is_own and not labels.is_given(code) else code
        return f"{labels(subject)} ({level} against {reference})"

    def _about(self, *columns: int) -> tuple[str, ...]:
        bases = [u for v in columns for u in self.structure.bases(v)]
        return tuple(name for u in bases for name in (self.structure.names[u], *self.spec.reads(u)))

    @cached_property
    def _routes(self) -> list[Route]:
        return few_routes(self.findings.model, self.outcome, KINDS[:2])

    @cached_property
    def _exposure(self) -> list[int]:
        """The columns of the first term that is written for a mediator: the cause that the model is about."""
        structure = self.structure
        leads = structure.reach()[self.outcome]
        mediators = [v for v in structure.responses if v != self.outcome and leads[v]]
        first = [structure.causes[v][0] for v in mediators[:1]]
        return [v for u in first for v in range(structure.size) if structure.terms[v] == structure.terms[u]]

    def _is_asked(self, source: int) -> bool:
        return source in self._exposure or not set(self._about(source)).isdisjoint(self.focus)

    def _is_stated_as_direct(self, source: int, target: int) -> bool:
        """Tell whether the claim on a source's indirect effect gives this path too."""
        is_mediated = (self.structure.names[source], "mediated") in self.findings.effects.index
        return target == self.outcome and is_mediated and self._is_asked(source)

    def _by_route(self, source: int) -> str:
        routes = [route for route in self._routes if route.kind == "mediated" and route.back[0] == source]
        if not 1 < len(routes) <= MOST_ROUTES:
            return ""
        rows = (row for _, row in self.findings.tables.routes(routes, self.alpha).iterrows())
        parts = [
            f"{self.writer.estimate(row)} through "
            + " and then ".join(self.names[v] for v in route.forth[1:-1])
            for route, row in zip(routes, rows)
        ]
        return f"The indirect effect is made of {listed(parts)}."

    def _mediated(self, source: int, effects: pd.DataFrame, prefix: str) -> Claim:
        structure, writer = self.structure, self.writer
        rows = {str(effect): row for effect, row in effects.iterrows()}
        reach, mediated = structure.reach(), rows["mediated"]
        between = [v for v in structure.responses if v not in (source, self.outcome)]
        between = [v for v in between if reach[v, source] and reach[self.outcome, v]]
        text = (
            f"the standardised indirect effect of {self.names[source]} on {self.names[self.outcome]}, "
            f"through {listed(self.names[v] for v in between)}, is {writer.judged(mediated)}."
        )
        sentences, about = [_opened(prefix, text)], self._about(source)
        is_asked = self._is_asked(source)
        if is_asked and self.spec.is_normal:
            plain = self.findings.tables.effect_intervals(self.outcome, self.alpha, standardized=False)
            row = plain.iloc[plain.index.get_loc((structure.names[source], "mediated"))]
            sentences.append(f"In the variables' own units it is {writer.estimate(row)}.")
        if is_asked and "direct" in rows:
            direct, total = writer.estimate(rows["direct"]), writer.estimate(rows["directed"])
            sentences.append(f"The standardised direct effect is {direct}, and the total {total}.")
        return Claim(
            joined(*sentences, self._by_route(source) if is_asked else ""),
            (*about, *self._about(*between, self.outcome)),
            clarity=float("inf") if is_asked else clarity(mediated),
            is_clear=is_asked or excludes(mediated),
            name=("of", self.names[source]),
        )

    def _mediation(self, prefix: str) -> Topic:
        effects, names = self.findings.effects, self.structure.names
        sources = [names.index(source) for source, effect in effects.index if effect == "mediated"]
        sources.sort(key=lambda v: v not in self._exposure)
        claims = [self._mediated(v, effects.loc[[names[v]]].droplevel(0), prefix) for v in sources]
        note = only_if(self.structure.products, "Moderated paths are taken at their moderators' means.")
        return Topic(claims, note, "indirect effect")

    def _along(self, route: Route, moderator: int) -> str:
        """Return the product along a route at a low and a high value of a moderator."""
        if moderator in self.spec.thresholded:
            return ""
        name, values = moderator_name(self.spec, moderator), usual_values(self.spec, moderator)
        ends = [values[0], values[-1]]
        frame = self.findings.tables.routes([route], self.alpha, at={name: ends})
        return listed(
            f"{self.writer.estimate(row)} at {self.writer.labels(name)} = {spelled(value)}"
            for value, (_, row) in zip(ends, frame.iterrows())
        )

    def _products(self, prefix: str) -> Iterator[Claim]:
        structure, frame = self.structure, self.findings.model.path_frame(self.alpha)
        for (product, target), (_, row) in zip(structure.paths, frame.iterrows()):
            if product not in structure.products:
                continue
            source, moderators = structure.focus(product), structure.bases(product)
            moderators.remove(source)
            claim = (
                f"the path from {self.names[source]} to {self.names[target]} varies with "
                f"{listed(dict.fromkeys(self.names[v] for v in moderators))}"
            )
            text = self.writer.evidence(claim, row["pvalue"], f"term {self.names[product]}")
            text = _opened(prefix, text[0].lower() + text[1:])
            if excludes(row) and len(moderators) == 1:
                along = self._along(Route((source,), (source, target)), moderators[0])
                text += only_if(along, f" The standardised path is {along}.")
            yield Claim(text, self._about(product, target), clarity=clarity(row))

    def _indices(self, prefix: str) -> Iterator[Claim]:
        pairs = [
            (route, v)
            for route, v in moderated(self.structure, self._routes)
            if route.kind == "mediated" and is_focal(self.structure, route, v)
        ]
        rows = self.findings.tables.indices(pairs, self.alpha).iterrows() if pairs else ()
        for (route, v), (_, row) in zip(pairs, rows):
            verb = "varies" if excludes(row) else "does not clearly vary"
            text = (
                f"the indirect effect {route.label(self.names)} {verb} with {self.names[v]}: the "
                f"standardised index of moderated mediation is {self.writer.estimate(row)}."
            )
            along = self._along(route, v) if excludes(row) else ""
            text = joined(_opened(prefix, text), only_if(along, f"The effect is {along}."))
            yield Claim(text, self._about(*route.forth, v), clarity=clarity(row))

    def _paths(self, prefix: str) -> Topic:
        structure, frame, claims = self.structure, self.findings.model.path_frame(self.alpha), []
        for (source, target), (_, row) in zip(structure.paths, frame.iterrows()):
            # The coefficient of a product's factor is its slope where the other factor is zero.
            if source in structure.products or structure.moderators(source, target):
                continue
            if self._is_stated_as_direct(source, target):
                continue
            cause, effect = self.names[source], self.names[target]
            claims.append(
                Claim(
                    f"{self.writer.estimate(row)} from {cause}",
                    self._about(source, target),
                    _opened(prefix, f"the standardised path to {effect} is"),
                    clarity(row),
                    excludes(row),
                    (f"to {effect} from", cause),
                )
            )
        share = self.findings.model.explained[structure.names[self.outcome]]
        scale = only_if(not self.spec.is_normal, ", on the scale of the copula's scores")
        explained = (
            f"the regressors of {self.names[self.outcome]} account for {share:.0%} of its variance{scale}."
        )
        return Topic([*claims, Claim(_opened(prefix, explained), self._about(self.outcome))], noun="path")

    def topics(self, prefix: str = "") -> list[Topic]:
        """Return the topics in order. A `prefix`, such as "Where g = 1, ", opens each claim."""
        moderation = Topic([*self._products(prefix), *self._indices(prefix)])
        topics, structure = [self._mediation(prefix), moderation], self.structure
        moderators = [v for u in structure.products for v in structure.bases(u) if v != structure.focus(u)]
        asks_of_moderator = not set(self._about(*moderators)).isdisjoint(self.focus[:1])
        return [*(topics[::-1] if asks_of_moderator else topics), self._paths(prefix)]
