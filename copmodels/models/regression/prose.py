"""The sentences that weigh the likelihood-ratio tests of a copula regression."""

import numpy as np
import pandas as pd

from copmodels.inference.hypotheses import TestResult
from copmodels.models.regression.findings import NestedTest, Pivot
from copmodels.reporting.prose import Writer, row_name
from copmodels.reporting.wording import counted, joined, listed, p_equals, strength


class EvidenceWriter(Writer):
    """Writes about a copula regression's smooths and tests."""

    def smooths(self, table: pd.DataFrame) -> str:
        """Name the smooths that are clearly not zero, and say which of them bend."""
        clear = table[table["pvalue"] <= self.alpha]
        bent = [self.labels(name) for name in clear.index[clear["edf"] > 1.5]]
        if not len(table):
            return ""
        verb = "differs" if len(clear) <= 1 else "differ"
        return joined(
            f"Of {counted(len(table), 'smooth term')}, {len(clear) or 'none'} {verb} clearly from zero.",
            f"A single slope describes {listed(bent)} poorly: see the curves." if bent else "",
        )

    def _test(self, test: TestResult) -> str:
        return f"likelihood ratio {self.number(test.statistic)}, {p_equals(test.pvalue, self.digits)}"

    def _evidence(self, claim: str, test: NestedTest) -> str:
        pvalue, found, check = test.asymptotic.pvalue, self._test(test.asymptotic), test.bootstrap
        if np.isnan(pvalue):
            return f"These data cannot test whether {claim}."
        if (
            isinstance(check, TestResult)
            and self.alpha * (check.draws.size + 1) >= 1
            and pvalue <= self.alpha < check.pvalue
        ):
            found += f"; but by bootstrap, {p_equals(check.pvalue, self.digits)}"
        if word := strength(pvalue, self.alpha):
            return f"The evidence that {claim} is {word} ({found})."
        return f"There is no clear evidence that {claim} ({found})."

    def independence(self, test: NestedTest) -> str:
        """Weigh the evidence against independence."""
        subject = "the responses" if self.spec.panel is None else "the rows of a group"
        return self._evidence(f"{subject} are dependent", test)

    def constancy(self, test: NestedTest, covariates: list[str], pivot: Pivot | None) -> str:
        """Weigh the evidence that dependence varies, and say if one row supplies most of it."""
        text = self._evidence(f"dependence varies with {listed(map(self.labels, covariates))}", test)
        if pivot is None or not self._rests_on(test, pivot):
            return text
        return f"{text} It rests on one row: {self.without(pivot)}"

    def _rests_on(self, test: NestedTest, pivot: Pivot) -> bool:
        """Tell whether there is evidence, which one row's removal halves and leaves unclear."""
        halved = pivot.test.statistic < 0.5 * test.asymptotic.statistic
        return (
            bool(strength(test.asymptotic.pvalue, self.alpha)) and halved and pivot.test.pvalue > self.alpha
        )

    def without(self, pivot: Pivot) -> str:
        """State a test without its pivotal row."""
        return (
            f"without {row_name(pivot.label)}, the likelihood ratio is {self.number(pivot.test.statistic)} "
            f"({p_equals(pivot.test.pvalue, self.digits)})."
        )
