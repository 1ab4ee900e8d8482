"""A report from the chapters of one model or several."""

from collections.abc import Mapping

from copmodels.reporting.chapter import Chapter
from copmodels.reporting.comparison import ModelColumn, comparison
from copmodels.reporting.document import Report
from copmodels.reporting.document.blocks import Block, Section
from copmodels.reporting.options import Options
from copmodels.reporting.wording import counted, listed

LONGEST_SUBJECT = 60


def _report(default_title: str, blocks: list[Block], options: Options) -> Report:
    report = Report(options.title or default_title, blocks, options.digits, options.templates)
    return report.with_stars() if options.stars else report


def single_report(chapter: Chapter, options: Options) -> Report:
    """Return the report of one model."""
    names = listed(map(options.labels, chapter.responses))
    subject = names if len(names) <= LONGEST_SUBJECT else counted(len(chapter.responses), "response")
    return _report(f"{chapter.kind} of {subject}", chapter.blocks(), options)


def joint_report(
    chapters: Mapping[str, Chapter], columns: Mapping[str, ModelColumn], options: Options
) -> Report:
    """Return the comparison of several models, and then a section for each."""
    blocks: list[Block] = [Section("Comparison", [comparison(columns, options.labels)])]
    blocks += [Section(f"{name}: {chapter.kind}", chapter.blocks()) for name, chapter in chapters.items()]
    return _report("Comparison of models", blocks, options)
