"""Reading with a size limit, atomic writes, and text that stays text in a spreadsheet."""

import csv
import io
import json
import math
import os
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from pinchlab._errors import InputError, RunError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_REPLACE_WAIT_S = 5.0
_REPLACE_RETRY_S = 0.02


def read_text(path: Path, max_bytes: int) -> str:
    """Read a text file saved as UTF-8, UTF-16 or Windows-1252, of at most `max_bytes`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(content) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes // 2**20} MiB")
    # Tables are not prose, so the library's scoring of text as a language is turned off.
    # It then takes UTF-8 whenever the bytes are valid UTF-8.
    text = from_bytes(
        content,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8")
    # Files that were joined keep the byte-order mark that each began with.
    return str(text).replace("\ufeff", "")


def write_atomically(path: Path, content: bytes | str | Iterable[bytes]) -> None:
    """Replace a file, so that after a crash it holds either the old content or the new."""
    content = content.encode() if isinstance(content, str) else content
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise write_error(path, error) from error


def _replace(source: Path, target: Path) -> None:
    """Rename a file over another. Windows refuses while any program has either open, so retry."""
    deadline = time.monotonic() + _REPLACE_WAIT_S
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if time.monotonic() > deadline:
                problem = write_error(target, error).problem
                raise RunError(problem, remedy="close any program that has it open") from error
        time.sleep(_REPLACE_RETRY_S)


def write_error(path: Path, error: OSError) -> RunError:
    return RunError(f"cannot write {path}: {error.strerror}")


def plain(value: Any) -> Any:
    """`value` as JSON's own types. NaN and infinity, which JSON lacks, become null."""
    if type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
        return value
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(plain(value), indent=1) + "\n")


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
            for cell in row
        ]
        for row in rows
    )
    return text.getvalue()


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write rows as a CSV file, with a column for each key that any row has."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    write_atomically(path, csv_text([keys, *([*map(row.get, keys)] for row in rows)]))


def unguard_cell(cell: str) -> str:
    """Undo the apostrophe that `csv_text` adds."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
