"""Claims on how responses and parameters go with covariates: by marginal effect, coefficient or term."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from copmodels.fitted.equations import Equation
from copmodels.fitted.keys import CoefficientKey, Keyed, Role
from copmodels.formula.terms import Term
from copmodels.inference.findings import ConditionalFindings, Refusal
from copmodels.inference.hypotheses import everywhere
from copmodels.predict.changes import Change
from copmodels.predict.marginal_effects import EffectKey
from copmodels.reporting.claims import Claim, Topic
from copmodels.reporting.figures.axes import spelled
from copmodels.reporting.prose import Writer, clarity, excludes
from copmodels.reporting.summaries import given_text, link_name, ratio_subject
from copmodels.reporting.wording import joined, listed, only_if

# Each interaction that is probed costs two more sets of marginal effects.
MOST_PROBED = 4
# A smooth with more effective degrees of freedom than this is no straight line.
BENT = 1.5


def _variables(equation: Equation, term: Term) -> tuple[str, ...]:
    """Return the columns that a term reads."""
    return tuple(dict.fromkeys(name for code in term for name in equation.design.factor(code).variables))


def _scale(equation: Equation) -> str:
    return only_if(equation.parameter.link != "identity", f", on the {link_name(equation)} scale,")


class CovariateClaims:
    """The claims of a model of responses given covariates."""

    def __init__(self, findings: ConditionalFindings, writer: Writer, focus: Sequence[str]) -> None:
        self.findings, self.spec, self.writer, self.focus = findings, findings.spec, writer, focus
        self.labels = writer.labels

    def _owner(self, equation: Equation) -> tuple[str, ...]:
        """Return the names by which a focus finds an equation's response."""
        return () if equation.role is Role.DEPENDENCE else self._names_of(equation.position)

    def _names_of(self, j: int) -> tuple[str, ...]:
        # A focus on a treatment asks what it does, and not who gets it.
        return () if any(k == j for k, _ in self.spec.explained_pairs) else self.writer.names_of(j)

    def _effect(self, key: EffectKey, row: pd.Series) -> Claim:
        if key.response is not None:
            subject, owner = self.writer.outcome(key.response), self._names_of(key.response)
            short = self.labels(self.spec.responses[key.response])
        else:
            pair = given_text(self.spec, key.pair or (0, 1), self.labels)
            subject, owner, short = f"Kendall's tau of {pair}", (), f"the tau of {pair}"
        return Claim(
            f"{subject} {self.writer.difference(row)}",
            (key.change.column, *owner),
            self.writer.setting(key.change),
            clarity(row),
            excludes(row),
            (f"{short} with", self.labels(key.change.column)),
        )

    def _effects(self, found: Keyed[EffectKey]) -> list[tuple[EffectKey, Claim]]:
        rows = zip(found.keys, (row for _, row in found.frame.iterrows()))
        return [(key, self._effect(key, row)) for key, row in rows if row[["lower", "upper"]].notna().all()]

    def effects_on_tau(self) -> list[Claim]:
        """Return the claims of the marginal effects on Kendall's tau."""
        found = self.findings.effects
        return (
            [] if isinstance(found, Refusal) else [c for k, c in self._effects(found) if k.response is None]
        )

    def _on_responses(self) -> list[tuple[EffectKey, Claim]]:
        found = self.findings.effects_as_coefficients or self.findings.effects
        return [] if isinstance(found, Refusal) else self._effects(found)

    def asked(self, pairs: Collection[tuple[str, int]]) -> Topic:
        """State the marginal effects of some columns on some responses, clear or not."""
        found = (c for key, c in self._on_responses() if (key.change.column, key.response) in pairs)
        return Topic([claim._replace(is_clear=True, name=None) for claim in found])

    def associations(self, responses: Collection[int], told: Collection[tuple[str, int]] = ()) -> Topic:
        """Describe some responses by their marginal effects, bar the columns and responses `told` of."""
        locations = [self.spec.locations[j] for j in responses]
        if isinstance(self.findings.effects, Refusal):
            return self.coefficients(locations)
        found = [(key, claim) for key, claim in self._on_responses() if key.response in responses]
        claims = [claim for key, claim in found if (key.change.column, key.response) not in told]
        measured = {key.change.column for key, _ in found}
        # Dates and factors of many levels have no marginal effect.
        claims += [
            self._term_test(equation, name, variables)._replace(is_clear=False)
            for equation in locations
            for name, variables in self._terms(equation)
            if set(variables) & (set(self.focus) - measured)
        ]
        is_averaged = self.findings.effects_as_coefficients is None
        ways = [
            only_if(is_averaged, "are averaged over the rows"),
            only_if(len(measured) > 1, "hold the other covariates fixed"),
        ]
        note = only_if(any(ways), f"Such differences {listed(filter(None, ways))}.")
        return Topic(claims, note, only_if(is_averaged, "average ") + "association of")

    def _terms(self, equation: Equation) -> list[tuple[str, tuple[str, ...]]]:
        """Return the name and the columns of each term that is not a smooth."""
        design = equation.design
        terms = ((":".join(term), term) for term in design.side.terms)
        return [(name, _variables(equation, term)) for name, term in terms if name in design.terms]

    def _pvalue(self, equation: Equation, term: str) -> float:
        return float(self.findings.terms["pvalue"].get(equation.name_of(term), np.nan))

    def _term_test(self, equation: Equation, term: str, variables: tuple[str, ...]) -> Claim:
        pvalue, subject = self._pvalue(equation, term), self.labels(equation.label)
        text = self.writer.evidence(f"{subject} varies with {self.labels(term)}", pvalue, "joint test")
        return Claim(text, (*variables, *self._owner(equation)), is_clear=pvalue <= self.writer.alpha)

    def _smooths(self, equation: Equation) -> Iterator[Claim]:
        for smooth in equation.design.smooths:
            test = self.findings.smooths.loc[equation.name_of(smooth.name)]
            is_clear = bool(test["pvalue"] <= self.writer.alpha)
            claim = self._term_test(equation, smooth.name, smooth.variables)
            if is_clear and test["edf"] > BENT:
                yield claim._replace(
                    text=f"A single slope describes {self.labels(equation.label)} along "
                    f"{self.labels(smooth.name)} poorly: the curve has {test['edf']:.1f} effective degrees "
                    "of freedom."
                )
            else:
                # A response's marginal effect says all that a straight smooth does.
                yield claim._replace(is_clear=is_clear and equation.role is not Role.LOCATION)

    def _openings(self, equation: Equation, name: str, variables: tuple[str, ...]) -> list[str]:
        """Return the words for the change that each coefficient of a term stands for, if each does."""
        design, span = equation.design, equation.design.terms[name]
        keys = equation.keys[span]
        is_alone = sum(not set(variables).isdisjoint(others) for _, others in self._terms(equation)) == 1
        if (name,) not in design.side.terms:
            return [f"For the term {self.labels(key.term)}," for key in keys]
        factor, reference = design.factor(name), design.references.get(name)
        if factor.levels is None and len(keys) > 1:
            return []
        if factor.levels is None and is_alone:
            return [self.writer.setting(Change(variables[0] if factor.is_column else name))]
        others = [level for level in factor.levels or () if str(level) != reference]
        if is_alone and reference is not None and len(others) == len(keys):
            is_own = len(variables) == 1 and set(factor.levels or ()) <= set(self.spec.frame[variables[0]])
            column = variables[0] if is_own else name
            return [self.writer.setting(Change(column, level, reference)) for level in others]
        return [f"For the term {self.labels(key.term)}," for key in keys]

    def _coefficient(self, equation: Equation, key: CoefficientKey) -> tuple[str, pd.Series]:
        """Return a coefficient in words, as a ratio if it is the log of one, and its own row."""
        row = self.findings.coefficients.loc[key.name]
        subject = ratio_subject(self.spec, equation, self.labels)
        if key.name in self.findings.ratios.index:
            ratio = self.findings.ratios.loc[key.name]
            if equation.role is Role.LOCATION:
                return f"the {ratio['ratio']} of {subject} is {self.writer.judged(ratio, is_ratio=True)}", row
            return self.writer.multiple(equation, ratio), row
        what = "linear predictor of " if equation.role is Role.LOCATION else "parameter "
        return f"the {what}{subject}{_scale(equation)} {self.writer.difference(row)}", row

    def coefficients(self, equations: Sequence[Equation]) -> Topic:
        """Describe some equations by their slopes, or by the tests of terms whose slopes mean little."""
        claims: list[Claim] = []
        for equation in equations:
            for name, variables in self._terms(equation):
                span = equation.design.terms[name]
                is_listed = self.spec.listed[equation.among_all(span)].all()
                if not (openings := self._openings(equation, name, variables) if is_listed else []):
                    claims.append(self._term_test(equation, name, variables))
                for key, opening in zip(equation.keys[span], openings):
                    text, row = self._coefficient(equation, key)
                    about = (*variables, *self._owner(equation))
                    short = f"{self.labels(equation.label)} with", self.labels(name)
                    if row[["lower", "upper"]].notna().all():
                        claims.append(Claim(text, about, opening, clarity(row), excludes(row), short))
            claims += self._smooths(equation)
        return Topic(claims)

    def _modifiers(self, equation: Equation) -> Iterator[tuple[str, str, list[str]]]:
        """Yield each term that makes a slope vary, with the slope's column and those that it varies with."""
        terms, design = self._terms(equation), equation.design
        for name, variables in terms:
            column, *others = sorted(variables, key=lambda column: column not in self.focus) or [""]
            if others and (name,) not in design.side.terms:
                yield name, column, others
            elif not others and name != column and (column, variables) in terms:
                yield name, column, [column]

    def _probed(self, j: int, column: str, moderator: str) -> str:
        """State a column's marginal effect on a response at a low and a high value of its moderator."""
        parts: dict[str, list[str]] = {}
        for value, found in self.findings.effects_along(moderator).items():
            for key, (_, row) in zip(found.keys, found.frame.iterrows()):
                if key.response == j and key.change.column == column:
                    parts.setdefault(self.writer.setting(key.change), []).append(
                        f"{self.writer.estimate(row)} at {self.labels(moderator)} = {spelled(value)}"
                    )
        outcome = self.writer.outcome(j)
        sentences = [
            f"{opening} the difference in {outcome} is {listed(own)}." for opening, own in parts.items()
        ]
        return joined(*sentences[:MOST_PROBED])

    def varying_slopes(self, probed: Collection[int]) -> Topic:
        """Weigh each interaction and curve, and size the clear ones of the responses that are `probed`."""
        claims, budget = [], MOST_PROBED
        for equation in self.spec.locations:
            j, subject = equation.position, self.labels(equation.label)
            for name, column, moderators in self._modifiers(equation):
                how = f"varies with {listed(map(self.labels, moderators))}"
                claim = (
                    f"the association of {subject} with {self.labels(column)}{_scale(equation)} "
                    f"{'is not a straight line' if moderators == [column] else how}"
                )
                pvalue = self._pvalue(equation, name)
                text = self.writer.evidence(claim, pvalue, f"term {self.labels(name)}")
                is_clear = pvalue <= self.writer.alpha
                if is_clear and len(moderators) == 1 and j in probed and budget:
                    text, budget = joined(text, self._probed(j, column, moderators[0])), budget - 1
                about = (column, *moderators, *self._owner(equation))
                short = (f"{subject} with", self.labels(name)) if is_clear else None
                claims.append(Claim(text, about, clarity=-np.nan_to_num(pvalue, nan=1.0), name=short))
            claims += self._smooths(equation) if j in probed else ()
        return Topic(claims)

    def across_equations(self) -> Topic:
        """Weigh each term in focus over all the equations that have it."""
        claims, pooled = [], self.findings.terms["pvalue"]
        terms = {name: columns for e in self.spec.equations for name, columns in self._terms(e)}
        for name, variables in terms.items():
            for pvalue in pooled[pooled.index == f"{everywhere(self.spec)}:{name}"]:
                claim = f"{self.labels(name)} matters in at least one equation"
                claims.append(
                    Claim(self.writer.evidence(claim, pvalue, "joint test"), variables, is_clear=False)
                )
        return Topic(claims)

    def offsets(self) -> Topic:
        """Say of a column in focus that it is only an offset."""
        return Topic(
            [
                Claim(
                    f"{self.labels(name)} enters only as an offset, so no coefficient is estimated for it.",
                    (name,),
                    is_clear=False,
                )
                for name in self.findings.offsets
            ]
        )
