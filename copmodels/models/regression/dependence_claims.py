"""What the summary of a copula regression says of dependence: as confounding, as it varies, or in groups."""

import numpy as np
import pandas as pd

from copmodels.copulas.base import Pair
from copmodels.fitted.identification import identification_notes
from copmodels.fitted.specification import covariates_of
from copmodels.inference.findings import with_slopes
from copmodels.inference.variances import at_zero, components_of
from copmodels.models.regression.findings import NestedTest, RegressionFindings
from copmodels.models.regression.prose import EvidenceWriter
from copmodels.predict.recording import regimes
from copmodels.reporting.claims import Claim, Topic
from copmodels.reporting.conditional_chapter import BOUNDARY_DIGITS, ConditionalChapter
from copmodels.reporting.prose import MAX_FINDINGS, excludes, is_binary
from copmodels.reporting.summaries import link_name
from copmodels.reporting.wording import joined, level_name, listed, only_if

AT_THE_EDGE = (
    "The fit ends at independence, the edge of what this copula can express. It says nothing about "
    "dependence of the other sign."
)


class DependenceClaims:
    """The topics on dependence. Its strength is stated in just one of them."""

    def __init__(
        self, chapter: ConditionalChapter, findings: RegressionFindings, writer: EvidenceWriter
    ) -> None:
        self.chapter, self.findings, self.writer = chapter, findings, writer
        self.spec, self.labels = findings.spec, writer.labels
        self._confounded = self.spec.confounded_pairs if self.spec.likelihood.is_joined else []

    @property
    def _is_at_edge(self) -> bool:
        test = self.findings.independence
        is_none = isinstance(test, NestedTest) and test.asymptotic.statistic == 0
        return is_none and self.spec.copula.independence_on_boundary

    def _strength(self) -> str:
        if self._is_at_edge:
            return AT_THE_EDGE
        test = self.findings.independence
        evidence = self.writer.independence(test) if isinstance(test, NestedTest) else ""
        return joined(self.chapter.tau_sentence(), evidence)

    def _tau_of(self, pair: Pair) -> pd.Series | None:
        found = self.findings.dependence
        for (own, measure), (_, row) in zip(found.keys, found.frame.round(BOUNDARY_DIGITS).iterrows()):
            if measure == "tau" and (set(own) == set(pair) or not self.spec.copula.edges):
                return row
        return None

    def _shared_errors(self, pair: Pair) -> str:
        if (tau := self._tau_of(pair)) is None:
            return ""
        cause, outcome = (self.labels(self.spec.responses[j]) for j in pair)
        averaged = only_if(self.spec.likelihood.dependence.varies, ", averaged over the rows,")
        text = f"Kendall's tau between the errors of {cause} and {outcome}{averaged} is "
        text += self.writer.estimate(tau)
        if self.spec.family.name == "gaussian" and len(self.spec.responses) == 2 and not averaged:
            rho = pd.Series(np.sin(np.pi / 2 * tau), tau.index)
            text += f", and their correlation {self.writer.estimate(rho)}"
        if not excludes(tau):
            return f"{text}."
        levels, way = self.spec.coded[pair[0]].levels, "higher" if tau["estimate"] > 0 else "lower"
        high = f"higher {cause}"
        if is_binary(self.spec.margins[pair[0]]):
            high = f"{cause} being {1 if levels is None else level_name(levels[-1])}"
        return f"{text}. Unobserved traits that go with {high} also go with {way} {outcome}."

    def _exclusion(self, cause: int) -> str:
        """Name the covariates of a selector or treatment that the outcomes lack."""
        spec, outcomes = self.spec, [j for k, j in self._confounded if k == cause]
        used = covariates_of([equation for j in outcomes for equation in spec.of_response(j)])
        excluded = [self.labels(name) for name in with_slopes(spec.of_response(cause)) if name not in used]
        names = listed(dict.fromkeys(self.labels(spec.formula.responses[j].stem) for j in outcomes))
        return only_if(
            excluded,
            f"The model assumes that {listed(excluded)} {'bears' if len(excluded) == 1 else 'bear'} on "
            f"{self.labels(spec.responses[cause])} but not directly on {names}.",
        )

    def _confounding_claim(self, causes: list[int]) -> str:
        spec, names = self.spec, listed(self.labels(self.spec.responses[k]) for k in causes)
        outcomes = listed(
            dict.fromkeys(self.labels(spec.formula.responses[j].stem) for _, j in self._confounded)
        )
        if not spec.selections:
            return f"{names} is endogenous"
        # A count that selects, such as that of claims, is a response in its own right.
        if not is_binary(spec.margins[causes[0]]):
            return f"{names} and {outcomes} are dependent"
        return f"selection by {names} is related to the unexplained part of {outcomes}"

    def confounding(self) -> Topic:
        """Weigh the selection or the endogeneity that the copula stands for, and say what identifies it."""
        spec, test, pairs = self.spec, self.findings.independence, self._confounded
        if not pairs:
            return Topic([])
        causes = list(dict.fromkeys(k for k, _ in pairs))
        sentences = [] if self._is_at_edge else list(map(self._shared_errors, pairs[:MAX_FINDINGS]))
        # With any other responses, the test of independence is of more than the confounding.
        is_all = len(spec.responses) == 2 or bool(regimes(spec)) and len(spec.responses) == 3
        if is_all and isinstance(test, NestedTest) and not self._is_at_edge:
            sentences.insert(0, self.writer.weighed(self._confounding_claim(causes), test))
        elif self._is_at_edge or not is_all:
            sentences.append(self._strength())
        about = [name for k in causes for name in self.writer.names_of(k)]
        return Topic.saying(
            *sentences, *map(self._exclusion, causes), *identification_notes(spec), about=about
        )

    def varying(self) -> Topic:
        """Weigh the evidence that dependence varies, and give its range."""
        spec, test = self.spec, self.findings.constancy
        if test is None or self._is_at_edge:
            return Topic([])
        claims, covariates = self.chapter.varying_dependence(), with_slopes(spec.dependence)
        if isinstance(test, NestedTest):
            text = self.writer.constancy(test, covariates, self.findings.pivot)
            claims = [Claim(text, tuple(covariates)), *claims]
        if not self._confounded and spec.panel is None:
            claims += Topic.saying(self._strength()).claims
        return Topic(claims, noun="average association of")

    def _random_effects(self) -> list[Claim]:
        claims, zeros = [], at_zero(self.findings.model)
        for component in components_of(self.spec):
            key, row = component.key, self.findings.variances.loc[component.name]
            assert isinstance(row, pd.Series)
            is_intercept = key.block.design.has_intercept and component.number == 0
            equation = next(e for e in self.spec.equations if key in e.random)
            what = f"the {'intercept' if is_intercept else 'slope'} of {self.labels(key.label)}"
            what += only_if(not is_intercept, f" on {self.labels(component.term)}")
            scale = only_if(equation.parameter.link != "identity", f" on the {link_name(equation)} scale")
            size = f"has a standard deviation of {self.writer.estimate(row)}{scale}"
            claims.append(
                Claim(
                    f"{what} {'varies no more than by chance' if component.name in zeros else size}",
                    (*key.block.variables, *(() if is_intercept else key.block.design.variables)),
                    f"Among the {key.block.count:,} levels of {self.labels(key.block.grouping)},",
                )
            )
        return claims

    def within_groups(self) -> Topic:
        """Say how alike the rows of a group are, by a copula or by random effects."""
        if self.spec.grouping is not None:
            return Topic.saying(self._strength(), about=[self.spec.grouping.name])
        return Topic(self._random_effects() if self.spec.random else [])

    def constant(self) -> Topic:
        """State the dependence between responses, unless an earlier topic has."""
        is_told = self._confounded or self.spec.panel is not None
        is_told = is_told or (self.findings.constancy is not None and not self._is_at_edge)
        names = [name for j in range(len(self.spec.responses)) for name in self.writer.names_of(j)]
        if is_told:
            return Topic([])
        return Topic(
            [*Topic.saying(self._strength(), about=names).claims, *self.chapter.pair_claims()], noun="tau"
        )
