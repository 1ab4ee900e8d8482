"""The results of a path model of several groups, and their summary and report."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from copmodels.arguments import Names, as_list, checked_flag
from copmodels.errors import DataError, InputError, UnavailableError, UnsupportedError, suggest, warn
from copmodels.formula.source import DataLike, Source
from copmodels.formula.state import State
from copmodels.inference.findings import Effort
from copmodels.inference.hypotheses import TestResult
from copmodels.models.base import Model
from copmodels.models.frames import ResultFrame
from copmodels.models.path import adequacy, notes, summary
from copmodels.models.path.effects import Resampling
from copmodels.models.path.equality import equality_test, recoding_note, shared_paths
from copmodels.models.path.findings import PathFindings
from copmodels.models.path.groups import GroupedFit
from copmodels.models.path.results import PathResults
from copmodels.models.results import Results
from copmodels.reporting.comparison import ModelColumn
from copmodels.reporting.document import Summary, Table
from copmodels.reporting.document.blocks import Block, Code, Notice, Paragraph
from copmodels.reporting.options import Options

if TYPE_CHECKING:
    from copmodels.reporting.chapter import Chapter


class _Groups(dict[Hashable, PathResults]):
    """The results of each group."""

    def __missing__(self, level: Hashable) -> NoReturn:
        raise KeyError(f"{level!r} is not a group. The groups are {list(self)}.")


class GroupedResults(Resampling[GroupedFit], Results[GroupedFit], tag="path_groups"):
    """The results of `PathModel.fit` under ``by=``.

    Attributes
    ----------
    params : Series
        Those of each group in turn, named as in ``y[level]:x``.
    rsquared : DataFrame
        A row for each group.
    """

    def __init__(self, model: Model, fit: GroupedFit) -> None:
        super().__init__(model, fit)
        self._describe_search(fit)
        self.rsquared = pd.DataFrame({level: own.explained for level, own in fit.fits.items()}).T

    @classmethod
    def _restored(cls, model: Model, state: State) -> GroupedFit:
        return GroupedFit.from_state(model.spec, state)

    @cached_property
    def by(self) -> Mapping[Hashable, PathResults]:
        """The results of each group, by its level."""
        return _Groups(
            {level: PathResults(self.model.of(fit.spec), fit) for level, fit in self._fit.fits.items()}
        )

    def equality_test(self, paths: Names = None, *, standardized: bool = False) -> TestResult:
        """Test that paths are the same in every group.

        Parameters
        ----------
        paths : str or list of str, optional
            Coefficients such as ``"y:m"``, or routes such as ``"x -> m -> y"``. By default, every path.
        standardized : bool
            By default unstandardised paths are compared, as in lavaan. A variable without a normal margin
            is measured on one transform for all groups; a binary one against its spread in each.

        Returns
        -------
        TestResult
            Wald's test, which allows for clusters that span groups.
        """
        names = shared_paths(self._fit) if paths is None else list(dict.fromkeys(map(str, as_list(paths))))
        if paths is None and (note := recoding_note(self._fit.recoded)):
            if not names:
                raise DataError(note)
            warn(note)
        if not names:
            raise InputError("Name a path to test, such as 'y:m'.")
        return equality_test(self._fit, names, checked_flag(standardized, "standardized"))

    def fit_indices(self) -> pd.Series:
        """Return the indices of `PathResults.fit_indices`, for all the groups together."""
        return adequacy.fit_indices(list(self._fit.fits.values()))

    def residual_correlations(self) -> ResultFrame:
        """Return those of each group."""
        frames = {level: adequacy.residual_correlations(fit) for level, fit in self._fit.fits.items()}
        return ResultFrame.of(pd.concat(frames, names=["group"]), "Residual correlations")

    def _interleaved(
        self, frames: list[pd.DataFrame], rows: list[np.ndarray], index: pd.Index
    ) -> pd.DataFrame:
        placed = [frame.set_axis(np.flatnonzero(mask)) for frame, mask in zip(frames, rows)]
        return pd.concat(placed).reindex(range(len(index))).set_axis(index)

    def _on_own_rows(self, make: Callable[[PathResults], pd.DataFrame]) -> pd.DataFrame:
        frames = list(map(make, self.by.values()))
        return self._interleaved(frames, list(self._fit.rows.values()), self._fit.spec.index)

    def predict(
        self,
        new: DataLike | None = None,
        which: str | None = None,
        q: float | None = None,
        given: Names = None,
        response: Names = None,
    ) -> pd.DataFrame:
        """Predict each row from its own group's fit, as in `PathResults.predict`."""
        if new is None:
            return self._on_own_rows(lambda own: own.predict(None, which, q, given, response))
        if (column := self.model.by) is None:
            raise UnsupportedError(
                "The groups were given as an array, so new rows have none. Use by[level].predict."
            )
        source, sample = Source(new), self._fit.spec.sample
        levels = pd.Series(source.read([column])[column]).astype(object)
        for level in levels[levels.notna() & ~levels.isin(list(self.by))]:
            raise DataError(f"{level!r} is not a group. {suggest(level, list(self.by))}")
        frame = sample.clean(new, [name for name in sample.columns if name in source.names])
        rows = [levels.isin([level]).to_numpy() for level in self.by]
        frames = [
            own.predict(frame[mask], which, q, given, response) for own, mask in zip(self.by.values(), rows)
        ]
        return self._interleaved(frames, rows, frame.index)

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """Each response's conditional mean in the rows of the fit."""
        return self.predict()

    def residuals(self, kind: str = "quantile") -> pd.DataFrame:
        """Return each row's residuals in its own group, as in `PathResults.residuals`."""
        return self._on_own_rows(lambda own: own.residuals(kind))

    def _of_one_group(self, *args: object, **options: object) -> NoReturn:
        """Raise: this is asked of one group."""
        raise UnavailableError("Each group has its own. Ask one of them, as in results.by[level].")

    saturated_test = normality = cross_validate = plot_diagram = _of_one_group
    least_squares = correlations = thresholds = property(_of_one_group)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        fit = self._fit
        blocks: list[Block] = [
            *map(Notice, fit.warnings),
            Code(fit.spec.diagram.text),
            summary.path_facts(fit),
        ]
        blocks += summary.group_tables(fit)
        for level, own in fit.fits.items():
            findings, group = (
                PathFindings(own, Effort(alpha, reps=0)),
                f"{self.model.by or 'group'} = {level}",
            )
            tables = [block for block in summary.estimate_blocks(findings) if isinstance(block, Table)]
            blocks += [replace(table, title=f"{table.title}, {group}") for table in tables]
            blocks += [Paragraph(f"For {group}: {note}") for note in summary.unjoined_notes(findings)]
        return Summary(
            title or "Copula path analysis", [*blocks, *map(Paragraph, notes.method_notes(fit.spec))]
        )

    def _column(self) -> ModelColumn:
        return summary.path_column(self._fit)

    def _chapter(self, options: Options) -> Chapter:
        from copmodels.models.path.grouped_chapter import GroupedChapter

        return GroupedChapter(self._fit, self.model.by or "group", options)

    def remove_data(self) -> None:
        for own in self.by.values():
            own.remove_data()
        super().remove_data()
