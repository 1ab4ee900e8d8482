"""The sentences of a report's summary. Each follows from the numbers by a fixed rule, and none is causal."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from copmodels.fitted.specification import Specification
from copmodels.inference.hypotheses import TestResult
from copmodels.models.regression.findings import NestedTest, Pivot
from copmodels.reporting.options import Options
from copmodels.reporting.wording import (
    centre_name,
    counted,
    family_name,
    joined,
    listed,
    number,
    p_equals,
    percent,
    strength,
)

MAX_FINDINGS = 4


class Writer:
    """Writes about one model, with a report's labels, digits and level."""

    def __init__(self, spec: Specification, options: Options) -> None:
        self.spec, self.labels, self.digits, self.alpha = spec, options.labels, options.digits, options.alpha

    def number(self, value: object) -> str:
        """Return a number at the report's digits."""
        return number(value, self.digits)

    def interval(self, lower: float, upper: float, kind: str = "") -> str:
        """Return "95% interval 0.1 to 0.3"."""
        return joined(percent(self.alpha), kind, f"interval {self.number(lower)} to {self.number(upper)}")

    def rows(self) -> str:
        """Say how many rows were used and dropped."""
        spec = self.spec
        stand = f", which stand for {spec.count:,.10g} observations" * (spec.count != spec.data.nobs)
        stand += ", with sampling weights" * spec.sampled
        dropped = spec.sample.n_dropped
        lost = f" ({counted(dropped, 'more row')} had missing values)" * bool(dropped)
        return f"{counted(spec.data.nobs, 'row')}{lost}{stand}"

    def opening(self, model: str, responses: Sequence[str] = (), copula: str = "") -> str:
        """Say what was fitted, and to what."""
        spec, families = (
            self.spec,
            list(dict.fromkeys(family_name(margin.name) for margin in self.spec.margins)),
        )
        subject = (
            f"This {model} of {listed(map(self.labels, responses or spec.responses))} uses {self.rows()}."
        )
        if len(spec.responses) == 1:
            return f"{subject} The margin is {families[0]}."
        joining = family_name(copula or spec.copula.name)
        return f"{subject} The margins are {listed(families)}, joined by the {joining} copula."

    def _outcome(self, response: str) -> str:
        j = self.spec.responses.index(response)
        level, levels, name = self.spec.margins[j].q, self.spec.levels[j], self.labels(response)
        if levels is not None and len(levels) == 2 and not self.spec.margins[j].ordered:
            return f"the probability that {name} is {levels[-1]}"
        if levels is not None and isinstance(levels[0], str):
            return f"the mean level of {name}, counted in steps,"
        censored = self.spec.sample.outcomes[j].lower is not None
        return f"the {centre_name(level)} of {name}" + " before censoring" * censored

    def _change(self, variable: str) -> str:
        for column in self.spec.covariates:
            if match := re.fullmatch(rf"{re.escape(column)}\[(.*)\]", variable, re.DOTALL):
                if match[1].count(" - ") != 1:
                    return f"for the contrast {self.labels(variable)}"
                return f"where {self.labels(column)} is {match[1].replace(' - ', ' rather than ')}"
        return f"for each unit more of {self.labels(variable)}"

    def associations(self, effects: pd.DataFrame, averaged: bool) -> str:
        """Describe the clearest of the average marginal effects on the responses, and count the rest."""
        effects = effects[effects.index.get_level_values(0).isin(self.spec.responses)].dropna()
        if effects.empty:
            return ""
        is_clear = (effects["lower"] > 0) | (effects["upper"] < 0)
        clear, unclear = effects[is_clear], effects[~is_clear]
        order = np.argsort(-(clear["estimate"] / clear["se"]).abs().to_numpy().round(6), kind="stable")
        sentences = []
        for (response, variable), row in clear.iloc[np.sort(order[:MAX_FINDINGS])].iterrows():
            ends = sorted([abs(row["lower"]), abs(row["upper"])])
            sentences.append(
                f"{self._outcome(response)} is {self.number(abs(row['estimate']))} "
                f"{'higher' if row['estimate'] > 0 else 'lower'} {self._change(variable)} "
                f"({self.interval(ends[0], ends[1])})."
            )
        several = effects.index.get_level_values(1).nunique() > 1
        lead = "averaged over the rows, " * averaged + "with the other covariates fixed, " * several
        sentences = [lead + text for text in sentences[:1]] + sentences[1:]
        sentences = [text[0].upper() + text[1:] for text in sentences]
        if len(clear) > MAX_FINDINGS:
            sentences.append(
                f"These are the clearest of {len(clear)} associations whose interval excludes zero."
            )
        if len(unclear):
            pairs = listed((f"{self.labels(y)} with {self.labels(x)}" for y, x in unclear.index), 4)
            sentences.append(
                f"The interval includes zero for the {'average ' * averaged}association of {pairs}."
            )
        return joined(*sentences)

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

    def tau(self, taus: pd.DataFrame, varies: bool, kind: str) -> str:
        """Describe Kendall's tau, from a row for each distinct pair."""
        given = "Given the covariates, " if self.spec.covariates else ""
        tau = f"{given}Kendall's tau" + " averaged over the rows" * varies
        if len(taus) > 1:
            low, high = (
                taus.iloc[position] for position in (taus["estimate"].argmin(), taus["estimate"].argmax())
            )
            clear = int(((taus["lower"] > 0) | (taus["upper"] < 0)).sum())
            return (
                f"{tau} runs from {self.number(low['estimate'])} ({self.labels(low.name)}) to "
                f"{self.number(high['estimate'])} ({self.labels(high.name)}). Its {percent(self.alpha)} "
                f"interval excludes zero for {clear:,} of the {len(taus):,} pairs."
            )
        row, each = taus.iloc[0], " for every pair of responses" * (len(self.spec.responses) > 2)
        interval = self.interval(row["lower"], row["upper"], kind)
        return f"{tau} is {self.number(row['estimate'])}{each} ({interval})."

    def _test(self, test: TestResult) -> str:
        source = "bootstrap" if test.draws.size else "large-sample"
        return (
            f"likelihood ratio {self.number(test.statistic)}, {source} {p_equals(test.pvalue, self.digits)}"
        )

    def _evidence(self, claim: str, test: NestedTest) -> str:
        word, found = strength(test.best.pvalue, self.alpha), self._test(test.best)
        if test.best is not test.asymptotic and test.asymptotic.pvalue <= self.alpha < test.best.pvalue:
            found += f"; the large-sample {p_equals(test.asymptotic.pvalue, self.digits)} overstates it"
        if word:
            return f"The evidence that {claim} is {word} ({found})."
        return f"There is no clear evidence that {claim} ({found})."

    def independence(self, test: NestedTest) -> str:
        """Weigh the evidence against independence."""
        return self._evidence("the responses are dependent", test)

    def constancy(self, test: NestedTest, covariates: list[str], pivot: Pivot | None) -> str:
        """Weigh the evidence that dependence varies, and say if one row supplies most of it."""
        text = self._evidence(f"dependence varies with {listed(map(self.labels, covariates))}", test)
        if pivot is None or not self._rests_on(test, pivot):
            return text
        return f"{text} It rests on one row: {self.without(pivot)}"

    def _rests_on(self, test: NestedTest, pivot: Pivot) -> bool:
        """Tell whether there is evidence, which one row's removal halves and leaves unclear."""
        halved = pivot.test.statistic < 0.5 * test.best.statistic
        return bool(strength(test.best.pvalue, self.alpha)) and halved and pivot.test.pvalue > self.alpha

    def without(self, pivot: Pivot) -> str:
        """State a test without its pivotal row."""
        return (
            f"without {row_name(pivot.label)}, the likelihood ratio is {self.number(pivot.test.statistic)} "
            f"(large-sample {p_equals(pivot.test.pvalue, self.digits)})."
        )

    def goodness(self, table: pd.DataFrame, reps: int) -> str:
        """Name the margins, and the copula, that a test of fit rejects."""
        if (1 + table.attrs["n_failed"]) / (1 + reps) > self.alpha:
            return "Too few replicates converged for the tests of fit to reject anything."
        rejected = table.index[table["pvalue"] <= self.alpha]
        level = f"at the {percent(1 - self.alpha)} level"
        if rejected.empty:
            return f"None of the {len(table)} tests of fit rejects the model {level}."
        parts = listed(dict.fromkeys(self._tested(rejected)))
        return (
            f"Of {len(table)} tests of fit, {len(rejected)} reject{'s' * (len(rejected) == 1)} {level}, "
            f"which casts doubt on {parts} (smallest {p_equals(table['pvalue'].min(), self.digits)})."
        )

    def trends(self, table: pd.DataFrame) -> str:
        """Name the clearest pattern in the residuals, if it stands out among so many tests (Bonferroni)."""
        pvalues = table[["trend_pvalue", "spread_pvalue"]].stack().dropna()
        if pvalues.empty or pvalues.min() > self.alpha / len(pvalues):
            return ""
        response, covariate, kind = pvalues.idxmin()
        what = "level" if kind == "trend_pvalue" else "spread"
        return (
            f"The {what} of the residuals of {self.labels(response)} changes with {self.labels(covariate)} "
            f"({p_equals(pvalues.min(), self.digits)}), which suggests a missing term."
        )

    def _tested(self, tests: pd.Index) -> Iterator[str]:
        for test in tests:
            response = test.partition("(")[2][:-1]
            yield f"the margin of {self.labels(response)}" if response else "the copula"


def row_name(label: Any) -> str:
    """Return a row's label as it reads in a sentence: "Chile", or "row 12"."""
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label).removesuffix(" 00:00:00")
    return text if isinstance(label, str) else f"row {text}"
