"""Blocks of rows in one table, set apart by comments, empty lines or a repeated header."""

import re
from itertools import pairwise

BLOCK = "block"
_SETTING = re.compile(r"([^\W\d]\w*) ?= ?['\"]?([^\s;,{}()'\"]+)")


def block_columns(lines: list[str], row_lines: list[int]) -> dict[str, list[str]]:
    """Columns that tell the blocks apart, each with its heading and a cell for every row.

    A setting that differs between the blocks' titles, as in `#Parameters = {rx=0.3}`, is such a
    column. If there is none, the column `block` numbers the blocks from 1.
    `row_lines` holds each row's line number, from 1.
    """
    gaps = [row for row, (above, line) in enumerate(pairwise(row_lines), 1) if line > above + 1]
    if not gaps:
        return {}
    starts = [0, *gaps]
    sizes = [end - start for start, end in pairwise([*starts, len(row_lines)])]
    settings = []
    for start in starts:
        title = lines[row_lines[start - 1] if start else 0 : row_lines[start] - 1]
        settings.append(dict(_SETTING.findall("".join(line[:1000] for line in title))))
    values = {
        name: [block[name] for block in settings]
        for name in settings[0]
        if all(name in block for block in settings)
    }
    differing = {name: texts for name, texts in values.items() if len(set(texts)) > 1}
    if not differing:
        differing = {BLOCK: [str(number) for number in range(1, len(starts) + 1)]}
    return {
        name: [text for text, size in zip(texts, sizes, strict=True) for _ in range(size)]
        for name, texts in differing.items()
    }
