"""Where a table's header and rows lie among a file's titles, comments and markers."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pinchlab._errors import InputError
from pinchlab.calibration.files.cells import BLANKS, Column, is_number_or_bound, is_reading
from pinchlab.calibration.files.remedies import ReadError, Remedy

MAX_CELLS = 12_000_000
MAX_TITLE_LINES = 200
_COMMENT = re.compile(r'[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|!|//)|"# ')  # but not #DIV/0!
_BLOCK_MARK = re.compile(r'[,; \t]*"?(BEGIN(?: \w+)?|END)"?(?:[,;\t]\D*)? *$')
# A table that was copied from a Markdown page may keep its fences, or the rule under its header.
_MARKDOWN = r"[ \t]*(?:```|~~~)|[ |:]*-{3}[ |:-]*$"
_PASSED_OVER = re.compile(f"{_COMMENT.pattern}|{_BLOCK_MARK.pattern}|{_MARKDOWN}")
_LONGEST_HEADER = 100_000

Recogniser = Callable[[Sequence[Column]], list[Column]]


class Header(NamedTuple):
    """The rows start after `line`. The headings are empty if the table has none."""

    line: int
    separator: str
    headings: list[str]
    has_numbers: bool


class _Rank(NamedTuple):
    """How likely a line is to be the header. Earlier fields count for more."""

    has_numbers_below: bool = False
    is_no_comment: bool = False
    line: int = 0
    fits_the_rows: bool = False
    known_headings: int = 0


def find_header(
    lines: list[str],
    known: Collection[str],
    also: Recogniser | None,
    keys: Mapping[str, str],
    separators: str,
) -> Header | None:
    """Find the line with `known` headings, or with those that `also` picks out.

    `keys` maps a heading in lower case to the key that the user gave it.
    """

    def named(columns: Sequence[Column]) -> list[Column]:
        return [column for column in columns if column.name in known]

    def either(columns: Sequence[Column]) -> list[Column]:
        return list(dict.fromkeys(named(columns) + (also(columns) if also else [])))

    # A title may hold the other headings too, so the lower of the two is the header.
    ways = [either, named] if also else [named]
    found = [header for way in ways if (header := _last_header(lines, way, keys, separators, 2))]
    if not found:
        return _last_header(lines, either, keys, separators, 1)
    return max(found, key=lambda header: header.line)


def find_rows(lines: list[str], numeric: Collection[int], separators: str) -> Header | None:
    """Find a table by its numbers alone. `numeric` holds the indexes of its columns of numbers.

    The line above the first row is the header, if it has as many cells.
    """
    filled = [
        (number, line[:_LONGEST_HEADER])
        for number, line in enumerate(lines[: MAX_TITLE_LINES + 30])
        if re.search(r"\w", line) and not _PASSED_OVER.match(line)
    ]
    # Commas come last, since they may be decimal marks among the other separators.
    ordered = sorted(separators, key=lambda separator: "\t;|, ".index(separator))
    for at, (number, line) in enumerate(filled):
        present = [separator for separator in ordered if separator in line.strip()]
        for separator in present or ordered[:1]:
            row, *below = [next(_split([text], separator)) for _, text in filled[at : at + 2]]
            if not _holds_numbers(row, numeric) or (below and len(below[0]) != len(row)):
                continue
            above = next(_split([filled[at - 1][1]], separator)) if at else []
            if len(above) != len(row) or len(row) == 1:
                return Header(number, separator, [""] * len(row), True)
            if any(is_reading(above[index]) for index in numeric):
                # That is a row with a bad cell, to be refused and not passed over.
                return Header(filled[at - 1][0], separator, [""] * len(row), True)
            return Header(filled[at - 1][0] + 1, separator, above, True)
    return None


def _holds_numbers(row: list[str], indexes: Collection[int]) -> bool:
    if len(row) <= max(indexes):
        return False
    cells = [row[index].strip() for index in indexes]
    filled = [cell for cell in cells if cell.lower() not in BLANKS]
    return bool(filled) and all(map(is_number_or_bound, filled))


def _check_channels(path: Path, lines: list[str]) -> None:
    """Refuse a second channel or a missing end, where channels lie between BEGIN and END."""
    if not any("BEGIN" in line for line in lines[:MAX_TITLE_LINES]):
        return
    marks = [(n, mark[1]) for n, line in enumerate(lines, 1) if (mark := _BLOCK_MARK.match(line))]
    begins = [number for number, mark in marks if mark != "END"]
    if len({mark for _, mark in marks} - {"END"}) > 1:
        message = f"{path}, line {begins[1]}: a second channel"
        raise ReadError(message, Remedy.SAVE_ONE_SWEEP.advice())
    if marks and marks[-1][1] != "END":
        raise InputError(f"{path}, line {begins[-1]}: BEGIN has no END, so the file is cut short")


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def rows_after(path: Path, lines: list[str], header: Header) -> tuple[list[int], list[list[str]]]:
    """The line number and the cells of each row under the header."""
    _check_channels(path, lines)
    number = done = header.line

    def uncommented() -> Iterator[str]:
        nonlocal number
        for line in chain(islice(lines, header.line, None), ["\n", "\n"]):
            number += 1
            if not _PASSED_OVER.match(line):
                yield line

    numbers: list[int] = []
    rows: list[list[str]] = []
    possible_titles: set[int] = set()
    block_start = 0
    try:
        for row in _split(uncommented(), header.separator):
            if row and number > len(lines):
                raise csv.Error("a quotation mark is never closed")
            if row == header.headings:
                # Files that were joined repeat their header, and any title above it.
                if len(row) > 1:
                    possible_titles.update(_last_rows_without_readings(rows, block_start))
                block_start = len(rows)
            elif "".join(row).strip():
                numbers.append(number)
                rows.append(row)
            if len(rows) * len(header.headings) > MAX_CELLS:
                raise csv.Error(f"more than the limit of {MAX_CELLS:,} cells")
            done = number
    except csv.Error as error:
        raise InputError(f"{path}, line {done + 1}: {error}") from error
    titles = _titles_among(rows, possible_titles)
    kept = [index for index in range(len(rows)) if index not in titles]
    return [numbers[index] for index in kept], [rows[index] for index in kept]


def _last_rows_without_readings(rows: list[list[str]], start: int) -> range:
    """The indexes, from `start` on, of the rows that follow the last one with a reading."""
    first = len(rows)
    while first > start and not any(map(is_reading, rows[first - 1])):
        first -= 1
    return range(first, len(rows))


def _titles_among(rows: list[list[str]], possible_titles: set[int]) -> set[int]:
    """The indexes of the possible titles that have no cell in common with the table's other rows.

    A row that names one of the table's clients is no title, even if its level is blank or mistyped.
    """
    title_cells = {
        (column, cell.strip())
        for index in possible_titles
        for column, cell in enumerate(rows[index])
        if cell.strip().lower() not in BLANKS
    }
    matched: set[tuple[int, str]] = set()
    for index, row in enumerate(rows):
        if title_cells and index not in possible_titles:
            matched |= title_cells.intersection(enumerate(map(str.strip, row)))
    return {
        index
        for index in possible_titles
        if matched.isdisjoint(enumerate(map(str.strip, rows[index])))
    }


def _last_header(
    lines: list[str],
    recognise: Recogniser,
    keys: Mapping[str, str],
    separators: str,
    least_cells: int,
) -> Header | None:
    """Find the last line before the numbers that has a heading which `recognise` knows."""
    top = [line[:_LONGEST_HEADER] for line in lines[: MAX_TITLE_LINES + 30]]
    filled = [number for number, line in enumerate(top) if re.search(r"\w", line)]
    best, best_rank, data_from = None, _Rank(), MAX_TITLE_LINES + 1
    for at, number in enumerate(filled):
        if number >= data_from:
            break
        # NumPy writes its header as a comment.
        comment = _COMMENT.match(top[number])
        text = top[number][comment.end() :] if comment else top[number]
        below = [*islice((n for n in filled[at + 1 :] if not _PASSED_OVER.match(top[n])), 2)]
        for separator in separators:
            headings = next(_split([text], separator), [])
            if len(headings) < least_cells:
                continue
            columns = [
                Column.of(index, heading, keys.get(heading.strip().lower()))
                for index, heading in enumerate(headings)
            ]
            if not (hits := [column.index for column in recognise(columns)]):
                continue
            rows = {n: next(_split([top[n]], separator)) for n in below}
            data = [
                n for n in below if any(is_reading(rows[n][i]) for i in hits if i < len(rows[n]))
            ]
            if not data and (comment or separator == " " or len(headings) == 1):
                continue
            # Split at spaces, "S21 (dB), S21 (deg)" has more known names, but too many cells.
            fits = any(len(rows[n]) == len(headings) for n in data)
            rank = _Rank(bool(data), not comment, number if data else 0, fits, len(hits))
            if rank > best_rank:
                # In joined files, the rows start under the header's first copy.
                first_copy = top.index(top[number])
                best, best_rank = Header(first_copy + 1, separator, headings, bool(data)), rank
                if data:
                    # Under a title, the first row may be a header with a client named 001.
                    data_from = data[-1] if len(hits) == 1 else data[0]
    return best
