"""The sentences that weigh the likelihood-ratio tests of a copula regression."""

from copmodels.inference.hypotheses import TestResult
from copmodels.models.regression.findings import NestedTest, Pivot
from copmodels.reporting.prose import Writer, row_name
from copmodels.reporting.wording import listed, p_equals, strength


class EvidenceWriter(Writer):
    """Writes about a copula regression's tests."""

    def weighed(self, claim: str, test: NestedTest) -> str:
        """Weigh a claim by its likelihood ratio, and say if the bootstrap would not reject."""
        pvalue, check, remark = test.asymptotic.pvalue, test.bootstrap, ""
        if (
            isinstance(check, TestResult)
            and self.alpha * (check.draws.size + 1) >= 1
            and pvalue <= self.alpha < check.pvalue
        ):
            remark = f"; but by bootstrap, {p_equals(check.pvalue, self.digits)}"
        return self.evidence(
            claim, pvalue, f"likelihood ratio {self.number(test.asymptotic.statistic)}", remark
        )

    def independence(self, test: NestedTest) -> str:
        """Weigh the evidence against independence."""
        subject = "the responses" if self.spec.panel is None else "the rows of a group"
        return self.weighed(f"{subject} are dependent", test)

    def constancy(self, test: NestedTest, covariates: list[str], pivot: Pivot | None) -> str:
        """Weigh the evidence that dependence varies, and say if one row supplies most of it."""
        text = self.weighed(f"dependence varies with {listed(map(self.labels, covariates))}", test)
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
