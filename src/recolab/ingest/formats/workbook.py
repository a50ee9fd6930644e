"""Excel and OpenDocument workbooks, read by calamine."""

from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from recolab.data.ids import id_key
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import HeaderTest
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.ingest.formats.grid import ROWS_SEARCHED, find_start, refuse_lists, table_of
from recolab.ingest.formats.parts import ExpansionBudget, Part

FORM = "a workbook"
DAMAGED = (CalamineError, BadZipFile, OverflowError)
SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def sheets(part: Part, named: str | None = None) -> dict[str, list[list[Any]]]:
    """Return the rows of each sheet that is visible, or that --part has `named` in full."""
    asked = (named or "").rpartition("/")[2].casefold()
    content = b"".join(part.blocks())
    try:
        if is_zipfile(BytesIO(content)):
            members = ZipFile(BytesIO(content)).infolist()
            ExpansionBudget(part.name, len(content)).take(sum(m.file_size for m in members))
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        return {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible or sheet.name.casefold() == asked
        }
    except BaseException as error:
        # A panic in Rust is not an Exception, and its class cannot be imported.
        if not isinstance(error, DAMAGED) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{part.name} is not a whole workbook ({error}). Save it again, with no password."
        ) from None


def read(part: Part, options: DataOptions, is_header: HeaderTest) -> list[Table]:
    """Return a table for each sheet that holds one. Cells become text, as they would in a CSV."""
    tables = []
    for sheet, rows in sheets(part, options.part).items():
        rows = [[id_key(cell).strip() for cell in row] for row in rows]
        refuse_lists(rows[:ROWS_SEARCHED], is_header, options, part.name)
        if found := find_start(rows[:ROWS_SEARCHED], is_header, options.header):
            start, has_header = found
            header, first = rows[start] if has_header else None, start + has_header
            cells = pd.DataFrame(rows[first:], columns=range(len(rows[start])), dtype="str")
            name, numbers = f"{part.name}/{sheet}", np.arange(first, len(rows)) + 1
            tables.append(
                table_of(name, header, cells.mask(cells == ""), "row", numbers, form=FORM)
            )
    if not tables:
        raise InputError(
            f"{part.name} has no visible sheet with a table of two columns or more. "
            "To read a log from a hidden sheet, name it with --part."
        )
    return tables
