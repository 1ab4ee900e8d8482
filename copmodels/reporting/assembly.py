"""A report from the chapters of one model or several."""

from collections.abc import Mapping
from typing import Any

from copmodels.models.path.chapter import PathChapter
from copmodels.models.regression.chapter import RegressionChapter, UnconvergedChapter
from copmodels.models.suqr.chapter import SUQRChapter
from copmodels.reporting.chapter import Chapter
from copmodels.reporting.comparison import comparison, model_kind
from copmodels.reporting.document import Report
from copmodels.reporting.document.blocks import Block, Section
from copmodels.reporting.options import Options
from copmodels.reporting.wording import counted, listed

LONGEST_SUBJECT = 60


def _chapter(results: Any, options: Options) -> Chapter:
    regression = RegressionChapter if results.converged else UnconvergedChapter
    kinds = {"SUQR": SUQRChapter, "Path model": PathChapter}
    return kinds.get(model_kind(results), regression)(results, options)


def single_report(results: Any, options: Options) -> Report:
    """Return the report of one model."""
    chapter = _chapter(results, options)
    names = listed(map(options.labels, chapter.responses))
    subject = names if len(names) <= LONGEST_SUBJECT else counted(len(chapter.responses), "response")
    title = options.title or f"{chapter.kind} of {subject}"
    return Report(title, chapter.blocks(), options.digits, options.templates)


def joint_report(models: Mapping[str, Any], options: Options) -> Report:
    """Return the comparison of several models, and then a section for each."""
    blocks: list[Block] = [Section("Comparison", [comparison(models, options.labels)])]
    for name, results in models.items():
        chapter = _chapter(results, options)
        blocks.append(Section(f"{name}: {chapter.kind}", chapter.blocks()))
    return Report(options.title or "Comparison of models", blocks, options.digits, options.templates)
