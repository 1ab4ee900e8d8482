"""A report from the chapters of one model or several."""

from collections.abc import Iterable, Mapping

from copmodels.errors import InputError, suggest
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


def _check_focus(chapters: Iterable[Chapter], options: Options) -> None:
    known = [name for chapter in chapters for name in chapter.variables]
    for name in (name for name in options.focus if name not in known):
        raise InputError(f"focus names {name!r}, which is no variable of the model. {suggest(name, known)}")


def single_report(chapter: Chapter, options: Options) -> Report:
    """Return the report of one model."""
    _check_focus([chapter], options)
    names = listed(map(options.labels, chapter.responses))
    subject = names if len(names) <= LONGEST_SUBJECT else counted(len(chapter.responses), "response")
    return _report(f"{chapter.kind} of {subject}", chapter.blocks(), options)


def joint_report(
    chapters: Mapping[str, Chapter], columns: Mapping[str, ModelColumn], options: Options
) -> Report:
    """Return the comparison of several models, and then a section for each."""
    _check_focus(chapters.values(), options)
    blocks: list[Block] = [Section("Comparison", [comparison(columns, options.labels)])]
    blocks += [Section(f"{name}: {chapter.kind}", chapter.blocks()) for name, chapter in chapters.items()]
    return _report("Comparison of models", blocks, options)
