"""The sentences of a report's summary. Each follows from the numbers by a fixed rule, and none is causal."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from copmodels.copulas.base import Pair
from copmodels.fitted.keys import Keyed
from copmodels.fitted.specification import Specification
from copmodels.inference.goodness import FitTest, Goodness
from copmodels.predict.changes import Change
from copmodels.predict.marginal_effects import EffectKey
from copmodels.reporting.options import Options
from copmodels.reporting.summaries import copula_name, given_text, pair_text
from copmodels.reporting.wording import (
    centre_name,
    counted,
    joined,
    listed,
    number,
    only_if,
    p_equals,
    percent,
)

MAX_FINDINGS = 4


def excludes_zero(frame: pd.DataFrame) -> pd.Series:
    """Tell which rows' intervals exclude zero."""
    return (frame["lower"] > 0) | (frame["upper"] < 0)


class Writer:
    """Writes about one model, with a report's labels, digits and level."""

    def __init__(self, spec: Specification, options: Options) -> None:
        self.spec, self.labels, self.digits, self.alpha = (
            spec,
            options.labels,
            options.digits,
            options.effort.alpha,
        )

    def number(self, value: object) -> str:
        """Return a number at the report's digits."""
        return number(value, self.digits)

    def interval(self, lower: float, upper: float, kind: str = "") -> str:
        """Return "95% interval 0.1 to 0.3"."""
        if np.isnan([lower, upper]).any():
            return "these data give it no interval"
        return joined(percent(self.alpha), kind, f"interval {self.number(lower)} to {self.number(upper)}")

    def rows(self) -> str:
        """Say how many rows were used and dropped."""
        spec = self.spec
        stand = only_if(spec.count != spec.nobs, f", which stand for {spec.count:,.10g} observations")
        stand += only_if(not spec.weights.is_likelihood, ", with sampling weights")
        dropped = spec.sample.n_dropped
        lost = only_if(dropped, f" ({counted(dropped, 'more row')} had missing values)")
        groups = f" in {counted(len(spec.panel.sizes), 'group')}" if spec.panel else ""
        return f"{counted(spec.nobs, 'row')}{groups}{lost}{stand}"

    def opening(self, model: str, responses: Sequence[str] = ()) -> str:
        """Say what was fitted, and to what."""
        spec, families = self.spec, list(dict.fromkeys(margin.title for margin in self.spec.margins))
        subject = (
            f"This {model} of {listed(map(self.labels, responses or spec.responses))} uses {self.rows()}."
        )
        if spec.panel is not None and spec.likelihood.is_joined:
            copula = copula_name(spec, spec.copula.title)
            return f"{subject} The margin is {families[0]}, and the {copula} copula joins a group's rows."
        if len(spec.responses) == 1:
            return f"{subject} The margin is {families[0]}."
        return f"{subject} The margins are {listed(families)}, joined by the {spec.copula.title} copula."

    def unseen(self) -> str:
        """Say which rows have the responses that others lack."""
        spec, sentences = self.spec, []
        for response, outcome in zip(spec.formula.responses, spec.sample.outcomes):
            name, rows = self.labels(outcome.name), counted(int(outcome.seen.sum()), "row")
            if response.condition and response.regime is None:
                sentences.append(f"{name} is seen in the {rows} where {response.condition.code}.")
            elif not outcome.seen.all():
                sentences.append(f"{name} is seen in {rows}.")
        if spec.selections and spec.likelihood.is_joined:
            sentences.append(
                "Its equation describes everyone, selected or not."
                if len(sentences) == 1
                else "Each equation describes everyone, whether seen or not."
            )
        return joined(*sentences)

    def _outcome(self, j: int) -> str:
        response = self.spec.coded[j]
        levels, name = response.levels, self.labels(response.name)
        if levels is not None and len(levels) == 2 and not response.margin.ordered:
            return f"the probability that {name} is {levels[-1]}"
        if response.is_text:
            return f"the mean level of {name}, counted in steps,"
        censored = only_if(response.outcome.lower is not None, " before censoring")
        return f"the {centre_name(response.margin.q)} of {name}{censored}"

    def _change(self, change: Change) -> str:
        if change.is_contrast:
            return f"where {self.labels(change.column)} is {change.level} rather than {change.reference}"
        if change.step is not None:
            amount = "one unit" if change.step == 1 else f"{change.step:g}"
            return f"for {amount} more of {self.labels(change.column)}"
        return f"for each unit more of {self.labels(change.column)}"

    def _association(self, j: int, change: Change) -> str:
        return f"{self.labels(self.spec.responses[j])} with {change.label(self.labels(change.column))}"

    def associations(self, found: Keyed[EffectKey], averaged: bool) -> str:
        """Describe the clearest of the average marginal effects on the responses, and count the rest."""
        keys = pd.Series([(key.response, key.change) for key in found.keys], dtype=object)
        effects = found.frame.reset_index(drop=True).assign(key=keys)
        effects = effects[np.array([key.response is not None for key in found.keys], bool)].dropna()
        if effects.empty:
            return ""
        clear, unclear = effects[excludes_zero(effects)], effects[~excludes_zero(effects)]
        order = np.argsort(-(clear["estimate"] / clear["se"]).abs().to_numpy().round(6), kind="stable")
        sentences = []
        for _, row in clear.iloc[np.sort(order[:MAX_FINDINGS])].iterrows():
            response, change = row["key"]
            ends = sorted([abs(row["lower"]), abs(row["upper"])])
            sentences.append(
                f"{self._outcome(response)} is {self.number(abs(row['estimate']))} "
                f"{'higher' if row['estimate'] > 0 else 'lower'} {self._change(change)} "
                f"({self.interval(ends[0], ends[1])})."
            )
        several = len({change for _, change in effects["key"]}) > 1
        lead = only_if(averaged, "averaged over the rows, ") + only_if(
            several, "with the other covariates fixed, "
        )
        sentences = [lead + text for text in sentences[:1]] + sentences[1:]
        sentences = [text[0].upper() + text[1:] for text in sentences]
        if len(clear) > MAX_FINDINGS:
            sentences.append(
                f"These are the clearest of {len(clear)} associations whose interval excludes zero."
            )
        if len(unclear):
            pairs = listed((self._association(*key) for key in unclear["key"]), 4)
            sentences.append(
                f"The interval includes zero for the {only_if(averaged, 'average ')}association of {pairs}."
            )
        return joined(*sentences)

    def tau(self, taus: pd.DataFrame, pairs: Sequence[Pair], kind: str) -> str:
        """Describe Kendall's tau, from a row for each distinct pair."""
        given = "Given the covariates, " if self.spec.covariates else ""
        tau = f"{given}Kendall's tau" + only_if(
            self.spec.likelihood.dependence.varies, " averaged over the rows"
        )
        if len(taus) > 1:
            low, high = (
                f"{self.number(taus['estimate'].iloc[at])} "
                f"({given_text(self.spec, pairs[at], self.labels, ', ')})"
                for at in (taus["estimate"].argmin(), taus["estimate"].argmax())
            )
            return (
                f"{tau} runs from {low} to {high}. Its {percent(self.alpha)} interval excludes zero for "
                f"{excludes_zero(taus).sum():,} of the {len(taus):,} pairs."
            )
        row, each = taus.iloc[0], only_if(len(self.spec.responses) > 2, " for every pair of responses")
        if self.spec.panel is not None:
            each = f" between {pair_text(self.spec, pairs[0], self.labels)} of its group"
        elif self.spec.copula.edges:
            each = f" for {given_text(self.spec, pairs[0], self.labels)}"
        interval = self.interval(row["lower"], row["upper"], kind)
        return f"{tau} is {self.number(row['estimate'])}{each} ({interval})."

    def goodness(self, found: Goodness) -> str:
        """Name the margins, and the copula, that a test of fit rejects."""
        table = found.frame.dropna()
        if table.empty or 1 / (1 + found.tally.reps) > self.alpha:
            return "Too few replicates converged for the tests of fit to reject anything."
        rejected = [test for test, pvalue in zip(found.keys, found.frame["pvalue"]) if pvalue <= self.alpha]
        level = f"at the {percent(1 - self.alpha)} level"
        if not rejected:
            return f"None of the {len(table)} tests of fit rejects the model {level}."
        parts = listed(dict.fromkeys(map(self._tested, rejected)))
        return (
            f"Of {len(table)} tests of fit, {len(rejected)} {'rejects' if len(rejected) == 1 else 'reject'} "
            f"{level}, "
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

    def _tested(self, test: FitTest) -> str:
        return "the copula" if test.response is None else f"the margin of {self.labels(test.response)}"


def row_label(label: Hashable) -> str:
    """Return a row's label as text."""
    if isinstance(label, pd.Timestamp) and label.tz is None and label == label.normalize():
        return str(label.date())
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def row_name(label: Hashable) -> str:
    """Return a row's label as it reads in a sentence: "Chile", or "row 12"."""
    return label if isinstance(label, str) else f"row {row_label(label)}"
