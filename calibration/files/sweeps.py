"""Sweep files, long or wide, and files of surveyed positions."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from unicodedata import normalize

import numpy as np

from pinchlab._words import name_list
from pinchlab.calibration.files.cells import HERTZ, METRES, SECONDS, Column, is_number
from pinchlab.calibration.files.headings import Meaning, meanings_of
from pinchlab.calibration.files.levels import (
    LEVELS,
    Options,
    Source,
    find_sources,
    kind_of,
    levels_of,
)
from pinchlab.calibration.files.table import CLIENT, Table, read_table
from pinchlab.calibration.sweep import LevelKind, Sweep

MAX_POSITION_M = 1e5
POSITION = ("x", "position", "pos", "x_position", "x_pos", "antenna_position", "distance")
BANDWIDTH = ("noise_bandwidth", "noise_bw", "rbw")
KNOWN = {*POSITION, *CLIENT, *LEVELS, *BANDWIDTH, "status"}
EXPECTED = "x_m, client and snr_db"
_TIME = ("t", "time")
_NOT_CLIENTS = re.compile(
    r"|(unnamed_\d+|index|idx|id|row|step|stop|sample|notes?|comments?|date|time(stamp)?)"
)
_MOST_QUANTITIES = 32
_STATUSES = {"": "ok", "ok": "ok", "nosignal": "no_signal", "clipped": "clipped"}


def read_sweep(
    path: Path | str, columns: Mapping[str, str] | None = None, level: LevelKind | None = None
) -> Sweep:
    """Read a sweep. `columns` maps keys such as x_mm to the file's own headings.

    `level` says what the levels are, where the headings do not.
    """
    return sweep_in(read_table(Path(path), KNOWN, EXPECTED, columns), Options(level))


def sweep_in(table: Table, options: Options) -> Sweep:
    path, notes = table.path, options.notes
    earlier = len(notes)
    position = table.require(POSITION, "x_m")
    x_m = table.quantity(position, METRES, MAX_POSITION_M)
    client, status, bandwidth = table.find(CLIENT), table.find(["status"]), table.find(BANDWIDTH)
    time = next((c for c in table.columns if c.name in _TIME and c.unit in SECONDS), None)
    others = [c for c in table.columns if c not in (position, client, status, bandwidth, time)]
    sources = _level_columns(table, others, client, len(np.unique(x_m)) < len(x_m), options)

    read = [levels_of(table, source, notes) for source in sources]
    levels_db, below = np.array(read).transpose(1, 2, 0)
    statuses = np.where(below, "no_signal", _statuses(table, status)[:, None])
    kept = ~np.isnan(levels_db) | (statuses != "ok")
    rows, which = np.nonzero(kept)
    if not len(rows):
        raise table.error("no row holds a level", sources[0].column)
    if blank := kept.size - len(rows):
        notes.append(f"{path}: {blank} blank levels were skipped.")
    table.refuse(np.isnan(x_m) & kept.any(axis=1), "the position is missing", position)
    if client:
        names = np.array(table.names(client))
        table.refuse((names == "") & kept[:, 0], "the client is missing", client)
        names = names[rows]
    else:
        names = np.array([source.client or table.name for source in sources])[which]
    hertz = seconds = np.full(len(x_m), np.nan)
    if bandwidth:
        hertz = table.quantity(bandwidth, HERTZ, 1e13)
        table.refuse(hertz <= 0, "a bandwidth must be positive", bandwidth)
    if time:
        seconds = table.quantity(time, SECONDS, 1e13)
    kind = kind_of(table, sources, levels_db, options)
    notes += lookalikes(path, names.tolist())
    return Sweep(
        x_m[rows],
        names,
        levels_db[kept],
        hertz[rows],
        statuses[kept],
        seconds[rows],
        kind,
        tuple(notes[earlier:]),
    )


def _level_columns(
    table: Table, others: list[Column], client: Column | None, repeats: bool, options: Options
) -> list[Source]:
    others = [c for c in others if not _NOT_CLIENTS.fullmatch(c.name)]
    if not table.find(LEVELS):
        others = [column for column in others if not _counts(table, column)]
        texts = [column for column in others if not any(map(is_number, table.texts(column)))]
        words = [column for column in texts if all(table.texts(column))]
        if repeats and words and not client:
            raise table.error(
                "holds text, not levels. If it names the clients, pass "
                f"--column 'client={words[0].heading}'; otherwise remove it",
                words[0],
            )
    sources = find_sources(table, others, options, bare=not client)
    if client:
        # Beside a column of clients, a heading such as noise_db is no client's level.
        sources = [s for s in sources if s.meaning.kind or not s.meaning.client]
    if not sources:
        raise table.lacks("snr_db")
    if client and len(sources) > 1:
        cause = f"a second level beside {sources[0].column.heading}"
        raise table.error(f"{cause}; choose with --column level_db=HEADING", sources[1].column)
    used = {source.column for source in sources} | {s.partner[0] for s in sources if s.partner}
    left = [column for column in others if column not in used]
    for column in left:
        _check_rows(table, column, sources[0].meaning)
    unused = ", ".join(column.heading for column in left[:8])
    if unused and not client:
        options.notes.append(
            f"{table.path}: read as one client, ignoring {unused}. "
            "If a column names the clients, pass --column client=HEADING."
            if len(sources) == 1
            else f"{table.path}: ignoring columns with no levels: {unused}."
        )
    if len(sources) > 2 and all(is_number(s.client) for s in sources):
        options.notes.append(
            f"{table.path}: the headings {sources[0].client} to {sources[-1].client} are taken as "
            "clients. If they are positions or frequencies, give each its unit."
        )
    return sources


def _check_rows(table: Table, column: Column, level: Meaning) -> None:
    """A column may say that some rows are S21, and others a phase or another port."""
    texts = sorted(set(table.texts(column)) - {""})
    if len(texts) > _MOST_QUANTITIES or level.kind == "snr":
        return
    meanings = meanings_of([Column.of(0, text) for text in texts]).values()
    if all(m.marked for m in meanings) and len({(m.form, m.parameter) for m in meanings}) > 1:
        cause = f"the rows mix {name_list(texts)}; keep only those of the level"
        raise table.error(cause, column)
    if len(texts) == 1 and not (said := next(iter(meanings))).client:
        reflection = said.parameter and said.parameter[1] == said.parameter[2]
        if (reflection and not level.parameter) or said.form in {"loss", "phase"} - {level.form}:
            cause = f"the rows hold {texts[0]}; say so in the levels' heading, or remove this"
            raise table.error(cause, column)


def _counts(table: Table, column: Column) -> bool:
    """Whether the column only numbers the rows."""
    cells = table.texts(column)
    return cells[0] in ("0", "1") and all(
        cell == str(number) for number, cell in enumerate(cells, int(cells[0]))
    )


def _statuses(table: Table, column: Column | None) -> np.typing.NDArray[np.str_]:
    if column is None:
        return np.full(len(table.lines), "ok")
    texts = table.texts(column)
    meanings = {text: _STATUSES.get(re.sub(r"[ _-]", "", text.lower()), "") for text in set(texts)}
    statuses = np.array([meanings[text] for text in texts])
    table.refuse(statuses == "", "expected ok, no_signal or clipped", column)
    return statuses


def lookalikes(path: Path | str, names: list[str]) -> list[str]:
    first: dict[str, str] = {}
    return [
        f"{path}: {twin} and {name} are taken as two clients."
        for name in dict.fromkeys(names)
        if (twin := first.setdefault(normalize("NFKC", name).casefold(), name)) != name
    ]


def read_geometry(
    path: Path | str, columns: Mapping[str, str] | None = None
) -> dict[str, tuple[float | None, float | None]]:
    """Surveyed (u_m, r_m) by client. A blank cell or a missing column leaves that to the fit."""
    table = read_table(Path(path), {*CLIENT, "u", "r"}, "client, u_m and r_m", columns)
    client, along, across = table.find(CLIENT), table.find(["u"]), table.find(["r"])
    if client is None and len(table.lines) > 1:
        client = table.require(CLIENT, "client")
    along = along if across else table.require(["u"], "u_m")
    blank = np.full(len(table.lines), np.nan)
    u_m, r_m = (table.quantity(c, METRES, MAX_POSITION_M) if c else blank for c in (along, across))
    if across:
        table.refuse(r_m < 1e-6, "r must be positive; write 0.001 for a client on the line", across)
    geometry: dict[str, tuple[float | None, float | None]] = {}
    for row, name in enumerate(table.names(client) if client else [""]):
        place = (_known(u_m[row]), _known(r_m[row]))
        if client and not name:
            raise table.error("the client is missing", client, row)
        if geometry.setdefault(name, place) != place:
            raise table.error(f"client {name} is given two different positions", client, row)
    return geometry


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
