"""Where a table's header and rows lie among a file's titles, comments and markers."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pinchlab._errors import InputError
from pinchlab.calibration.files.cells import Column, is_number

MAX_CELLS = 12_000_000
MAX_TITLE_LINES = 200
_COMMENT = re.compile(r'[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|!|//)|"# ')  # but not #DIV/0!
_BLOCK_MARK = re.compile(r'[,; \t]*"?(BEGIN(?: \w+)?|END)"?(?:[,;\t]\D*)? *$')
_PASSED_OVER = re.compile(f"{_COMMENT.pattern}|{_BLOCK_MARK.pattern}")
_LONGEST_HEADER = 100_000

Recogniser = Callable[[Sequence[Column]], list[Column]]


class Header(NamedTuple):
    line: int
    separator: str
    headings: list[str]
    has_numbers: bool


def find_header(
    lines: list[str],
    known: Collection[str],
    also: Recogniser | None,
    keys: Mapping[str, str],
    separators: str,
) -> Header | None:
    def named(columns: Sequence[Column]) -> list[Column]:
        return [column for column in columns if column.name in known]

    def either(columns: Sequence[Column]) -> list[Column]:
        return list(dict.fromkeys(named(columns) + (also(columns) if also else [])))

    # A title may hold the other headings too, so the lower of the two is the header.
    found = (_last_header(lines, way, keys, separators) for way in [either, named][not also :])
    return max(filter(None, found), key=lambda header: header.line, default=None)


def _check_blocks(path: Path, lines: list[str]) -> None:
    """Keysight's analysers put each channel between BEGIN and END."""
    if not any("BEGIN" in line for line in lines[:MAX_TITLE_LINES]):
        return
    marks = [(n, mark[1]) for n, line in enumerate(lines, 1) if (mark := _BLOCK_MARK.match(line))]
    begins = [number for number, mark in marks if mark != "END"]
    if len({mark for _, mark in marks} - {"END"}) > 1:
        raise InputError(f"{path}, line {begins[1]}: a second channel; save one channel a file")
    if marks and marks[-1][1] != "END":
        raise InputError(f"{path}, line {begins[-1]}: BEGIN has no END, so the file is cut short")


def columns_of(headings: list[str], keys: Mapping[str, str]) -> list[Column]:
    return [Column.of(i, text, keys.get(text.strip().lower())) for i, text in enumerate(headings)]


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def rows_after(
    path: Path, lines: list[str], after: int, separator: str, headings: list[str]
) -> tuple[list[int], list[list[str]]]:
    _check_blocks(path, lines)
    number = done = after

    def uncommented() -> Iterator[str]:
        nonlocal number
        for line in chain(islice(lines, after, None), ["\n", "\n"]):
            number += 1
            if not _PASSED_OVER.match(line):
                yield line

    numbers, rows = [], []
    try:
        for row in _split(uncommented(), separator):
            if row and number > len(lines):
                raise csv.Error("a quotation mark is never closed")
            # Files that were joined repeat their header.
            if row != headings and "".join(row).strip():
                numbers.append(number)
                rows.append(row)
            if len(rows) * len(headings) > MAX_CELLS:
                raise csv.Error(f"more than the limit of {MAX_CELLS:,} cells")
            done = number
    except csv.Error as error:
        raise InputError(f"{path}, line {done + 1}: {error}") from error
    return numbers, rows


def _last_header(
    lines: list[str], recognise: Recogniser, keys: Mapping[str, str], separators: str
) -> Header | None:
    """The line, separator and headings of the last line with a known name before the numbers."""
    top = [line[:_LONGEST_HEADER] for line in lines[: MAX_TITLE_LINES + 30]]
    filled = [number for number, line in enumerate(top) if re.search(r"\w", line)]
    best, best_rank, data_from = None, (False, False, 0, False, 0), MAX_TITLE_LINES + 1
    for at, number in enumerate(filled):
        if number >= data_from:
            break
        # NumPy writes its header as a comment.
        comment = _COMMENT.match(top[number])
        below = [*islice((n for n in filled[at + 1 :] if not _PASSED_OVER.match(top[n])), 2)]
        for separator in separators:
            headings = next(_split([top[number][comment.end() if comment else 0 :]], separator), [])
            if len(headings) < 2 or not (
                hits := [column.index for column in recognise(columns_of(headings, keys))]
            ):
                continue
            rows = {n: next(_split([top[n]], separator)) for n in below}
            data = [
                n for n in below if any(is_number(rows[n][i]) for i in hits if i < len(rows[n]))
            ]
            # Split at spaces, "S21 (dB), S21 (deg)" has more known names, but too many cells.
            fits = any(len(rows[n]) == len(headings) for n in data)
            rank = (bool(data), not comment, number if data else 0, fits, len(hits))
            if rank > best_rank and (data or not (comment or separator == " ")):
                best, best_rank = Header(number + 1, separator, headings, bool(data)), rank
                # Under a title, the first row may be a header with a client named 001.
                data_from = data[-1 if len(hits) == 1 else 0] if data else data_from
    return best
