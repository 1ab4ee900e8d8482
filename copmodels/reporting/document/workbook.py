"""A table as an Excel workbook: one sheet as it is printed, and one of plain data."""

import math
import re
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell import Cell as SheetCell
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from copmodels.reporting.document.blocks import Tabular
from copmodels.reporting.document.grid import INDENT, Cell, Grid, build_grid
from copmodels.reporting.document.numbers import DIGITS, format_value
from copmodels.reporting.document.records import datum, records
from copmodels.reporting.document.text import display_width

_PRINTED = re.compile(
    r"(?P<open>\(?)-?(?P<whole>[\d,]+)(?P<places>\.\d+)?(?P<unit>e[+-]\d+|%)?(?P<close>[)*]*)"
)
_WIDEST = 50  # Characters in a column.
_RULE, _BOLD = Side("thin"), Font("Calibri", 11, bold=True)


def write(table: Tabular, path: Path) -> None:
    """Write `table` to `path`."""
    book = Workbook()
    book.properties.creator = None
    book.active.title = "Table"
    _fill_printed(book.active, table)
    _fill_data(book.create_sheet("Data"), table)
    book.save(path)


def _put(sheet: Worksheet, row: int, column: int, value: object) -> SheetCell:
    """Write a value, so that no text becomes a formula or an error code, even once it is edited."""
    plain = datum(value)
    if isinstance(plain, float) and math.isinf(plain):
        plain = format_value(plain)  # Excel has no infinity.
    cell = sheet.cell(row, column, plain)
    if isinstance(plain, str):
        cell.data_type, cell.quotePrefix = "s", True
    return cell


def _number_format(cell: Cell) -> str:
    """Return the format under which Excel shows a number as the table does, with its stars or brackets."""
    if cell.text.startswith("<"):
        return f'[<{cell.text[1:]}]"{cell.text}";General'
    if (parts := _PRINTED.fullmatch(cell.text)) is None:
        return "General"
    number = ("#,##0" if "," in parts["whole"] else "0") + re.sub(r"\d", "0", parts["places"] or "")
    number += re.sub("e.*", "E+00", parts["unit"] or "")
    opening, closing = (f'"{parts[side]}"' if parts[side] else "" for side in ("open", "close"))
    # An underscore leaves the room of the character after it, which lines up the decimal points.
    return opening + number + closing + "".join(f"_{character}" for character in cell.pad)


def _set_widths(sheet: Worksheet, texts: list[list[str]]) -> None:
    for position, column in enumerate(zip(*texts), start=1):
        width = min(max(map(display_width, column)), _WIDEST) + 2 * INDENT
        sheet.column_dimensions[get_column_letter(position)].width = width


def _rule_above(sheet: Worksheet, row: int, grid: Grid) -> None:
    for position in range(len(grid.columns)):
        sheet.cell(row, position + 1).border = Border(top=_RULE)


def _fill_head(sheet: Worksheet, grid: Grid, line: int) -> int:
    """Write the headers from `line` on, and return the line after them."""
    _rule_above(sheet, line, grid)
    for title, positions in grid.spanners:
        _put(sheet, line, positions[0] + 1, title).font = _BOLD
        for position in positions:
            sheet.cell(line, position + 1).alignment = Alignment("centerContinuous")
    line += bool(grid.spanners)
    for position, column in enumerate(grid.columns, start=1):
        header = _put(sheet, line, position, column.header)
        header.font, header.alignment = _BOLD, Alignment("right" if column.numeric else "left")
    _rule_above(sheet, line + 1, grid)
    sheet.freeze_panes = f"A{line + 1}"
    return line + 1


def _fill_printed(sheet: Worksheet, table: Tabular) -> None:
    grid = build_grid(table, DIGITS)
    sheet.sheet_view.showGridLines = False
    _put(sheet, 1, 1, table.title).font = _BOLD
    line = _fill_head(sheet, grid, 2)
    for group in grid.groups:
        if group.ruled:
            _rule_above(sheet, line, grid)
        if group.title:
            _put(sheet, line, 1, group.title).font = Font("Calibri", 11, italic=True)
            line += 1
        for row in group.rows:
            for position, (cell, column) in enumerate(zip(row.cells, grid.columns), start=1):
                written = _put(sheet, line, position, cell.text if cell.value is None else cell.value)
                written.number_format = _number_format(cell) if cell.is_number else "General"
                indent = int(position == 1 and bool(group.title))
                written.alignment = Alignment("right" if column.numeric else "left", indent=indent)
            line += 1
    _rule_above(sheet, line, grid)
    for offset, note in enumerate(table.notes):
        _put(sheet, line + offset, 1, note)
    texts = [[cell.text + cell.pad for cell in row.cells] for row in grid.rows]
    _set_widths(sheet, [[column.header for column in grid.columns], *texts])


def _fill_data(sheet: Worksheet, table: Tabular) -> None:
    rows = records(table)
    for line, row in enumerate(rows, start=1):
        for position, value in enumerate(row, start=1):
            _put(sheet, line, position, value)
    sheet.freeze_panes = "A2"
    _set_widths(sheet, [[format_value(value, digits=8) for value in row] for row in rows])
