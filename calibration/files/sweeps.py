"""Sweep files, long or wide, and files of surveyed positions."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from unicodedata import normalize

import numpy as np

from pinchlab._arrays import Floats
from pinchlab._files import csv_text, unguard_cell, write_atomically
from pinchlab.calibration.files.cells import HERTZ, METRES, SECONDS, Column, is_number
from pinchlab.calibration.files.table import CLIENT, NAME_RULE, Table, is_name, read_table
from pinchlab.calibration.sweep import LevelKind, Sweep

MAX_POSITION_M = 1e5
MAX_LEVEL_DB = 1000.0
POSITION = ("x", "position", "pos", "x_position", "x_pos", "antenna_position", "distance")
BANDWIDTH = ("noise_bandwidth", "noise_bw", "rbw")
LEVELS = ("snr", "level", "power", "rx_power", "power_rx", "prx", "rssi", "s21", "path_loss")
_TIME = ("t", "time")
_NOT_CLIENTS = re.compile(
    r"|(unnamed_\d+|index|idx|id|row|step|stop|sample|notes?|comments?|date|time(stamp)?)"
)
_LEVEL_WORD = r"(?:snr|s21|rssi|power|level|dbm|dbfs|db)"
_LEVEL_WORDS = re.compile(rf"(?<![^\W_]){_LEVEL_WORD}(?![^\W_])", re.IGNORECASE)
_STATUSES = {"": "ok", "ok": "ok", "nosignal": "no_signal", "clipped": "clipped"}
_LEVEL_KEYS = {"snr": "snr_db", "dbm": "level_dbm", "relative": "level_db"}
_LEAST_SNR_DB = -25.0


def write_sweep(path: Path | str, sweep: Sweep) -> None:
    header = ["x_m", "client", _LEVEL_KEYS[sweep.level], "noise_bandwidth_hz", "status", "t_s"]
    rows = (
        (
            r.x_m,
            r.client,
            None if math.isnan(r.snr_db) else r.snr_db,
            r.noise_bandwidth_hz,
            r.status,
            r.t_s,
        )
        for r in sweep.readings()
    )
    write_atomically(Path(path), csv_text([header, *rows]))


def read_sweep(
    path: Path | str, columns: Mapping[str, str] | None = None, level: LevelKind | None = None
) -> Sweep:
    """Read a sweep. `columns` maps keys such as x_mm to the file's own headings.

    `level` says what the levels are, where the headings do not.
    """
    known = {*POSITION, *CLIENT, *LEVELS, *BANDWIDTH, "status"}
    table = read_table(Path(path), known, "x_m, client and snr_db", columns)
    position = table.require(POSITION, "x_m")
    x_m = table.quantity(position, METRES, MAX_POSITION_M)
    client, status, bandwidth = table.find(CLIENT), table.find(["status"]), table.find(BANDWIDTH)
    time = next((c for c in table.columns if c.name in _TIME and c.unit in SECONDS), None)
    notes: list[str] = []
    others = [c for c in table.columns if c not in (position, client, status, bandwidth, time)]
    sources = _level_columns(table, others, client, len(np.unique(x_m)) < len(x_m), notes)

    levels_db, below = np.array([_levels(table, column) for column in sources]).transpose(1, 2, 0)
    statuses = np.where(below, "no_signal", _statuses(table, status)[:, None])
    kept = ~np.isnan(levels_db) | (statuses != "ok")
    rows, which = np.nonzero(kept)
    if not len(rows):
        raise table.error("no row holds a level", next(iter(sources)))
    if blank := kept.size - len(rows):
        notes.append(f"{path}: {blank} blank levels were skipped.")
    table.refuse(np.isnan(x_m) & kept.any(axis=1), "the position is missing", position)
    if client:
        names = np.array(table.names(client))
        table.refuse((names == "") & kept[:, 0], "the client is missing", client)
        names = names[rows]
    else:
        names = np.array(list(sources.values()))[which]
    hertz = seconds = np.full(len(x_m), np.nan)
    if bandwidth:
        hertz = table.quantity(bandwidth, HERTZ, 1e13)
        table.refuse(hertz <= 0, "a bandwidth must be positive", bandwidth)
    if time:
        seconds = table.quantity(time, SECONDS, 1e13)
    kind = _kind(table, list(sources), level, levels_db, notes)
    notes += _lookalikes(path, names.tolist())
    return Sweep(
        x_m[rows],
        names,
        levels_db[kept],
        hertz[rows],
        statuses[kept],
        seconds[rows],
        kind,
        tuple(notes),
    )


def _level_columns(
    table: Table, others: list[Column], client: Column | None, repeats: bool, notes: list[str]
) -> dict[Column, str]:
    """The columns that hold levels, each with the client that it stands for if no column says."""
    if client:
        return {table.require(LEVELS, "snr_db"): ""}
    if column := table.find(LEVELS):
        unused = [c.heading for c in others if c != column and not _NOT_CLIENTS.fullmatch(c.name)]
        if unused:
            notes.append(
                f"{table.path}: read as one client, ignoring {', '.join(unused[:8])}. "
                "If a column names the clients, pass --column client=HEADING."
            )
        return {column: table.path.stem.strip()[:100] or "client"}
    others = [c for c in others if not _NOT_CLIENTS.fullmatch(c.name) and not _counts(table, c)]
    texts = [column for column in others if not any(map(is_number, table.texts(column)))]
    if repeats and (words := [column for column in texts if all(table.texts(column))]):
        raise table.error(
            "holds text, not levels. If it names the clients, pass "
            f"--column 'client={words[0].heading}'; otherwise remove it",
            words[0],
        )
    numeric = [column for column in others if column not in texts]
    marked = [column for column in numeric if _LEVEL_WORDS.search(column.heading)]
    sources: dict[Column, str] = {}
    for column in marked or numeric:
        name = unguard_cell(_client_of(column.heading) if marked else column.heading)
        if not is_name(name):
            raise table.error(NAME_RULE, column)
        if name in sources.values():
            raise table.error(f"a second column for client {name}; rename one", column)
        sources[column] = name or table.path.stem
    if unused := [column.heading for column in others if column not in sources]:
        notes.append(f"{table.path}: ignoring columns with no levels: {', '.join(unused[:8])}.")
    return sources or {table.require(LEVELS, "snr_db"): ""}


def _counts(table: Table, column: Column) -> bool:
    """Whether the column only numbers the rows."""
    cells = table.texts(column)
    return cells[0] in ("0", "1") and all(
        cell == str(number) for number, cell in enumerate(cells, int(cells[0]))
    )


def _client_of(heading: str) -> str:
    """The name in a heading such as a_snr_db, "SNR a (dB)" or "a [dBm]"."""
    tag = rf"[(\[]?{_LEVEL_WORD}(?![^\W_])[)\]]?"
    heading = re.sub(rf"(?:(?:^|[\s_:/-]+|(?=[(\[])){tag})+$", "", heading, flags=re.IGNORECASE)
    return re.sub(rf"^(?:{tag}[\s_:/-]*)+", "", heading, flags=re.IGNORECASE).strip()


def _levels(table: Table, column: Column) -> tuple[Floats, Floats]:
    """Levels, and 1 where one is a bound: written <-20, or as -inf when no floor is known."""
    cells = table.texts(column)
    below = np.array([cell.startswith("<") for cell in cells])
    level_db = table.numbers(column, [cell.lstrip("<=") for cell in cells] if below.any() else None)
    if column.name == "path_loss":
        level_db = -level_db
    silent = np.isneginf(level_db)
    level_db[silent] = np.nan
    table.refuse(np.abs(level_db) > MAX_LEVEL_DB, "not a level in dB", column)
    return level_db, (below | silent) * 1.0


def _statuses(table: Table, column: Column | None) -> np.typing.NDArray[np.str_]:
    if column is None:
        return np.full(len(table.lines), "ok")
    texts = table.texts(column)
    meanings = {text: _STATUSES.get(re.sub(r"[ _-]", "", text.lower()), "") for text in set(texts)}
    statuses = np.array([meanings[text] for text in texts])
    table.refuse(statuses == "", "expected ok, no_signal or clipped", column)
    return statuses


def _kind(
    table: Table, sources: list[Column], given: LevelKind | None, level_db: Floats, notes: list[str]
) -> LevelKind:
    kinds = {}
    for column in sources:
        words = {word.lower() for word in _LEVEL_WORDS.findall(f"{column.name} {column.unit}")}
        kind: LevelKind | None = None
        if "dbm" in words:
            kind = "dbm"
        elif "snr" in words:
            kind = "snr"
        elif words - {"db"} or column.name in LEVELS:
            kind = "relative"
        if words & {"lin", "linear"} or column.name.endswith(("_lin", "_linear")):
            raise table.error("levels must be in dB, not linear", column)
        if kind == "relative" and not (column.unit or given or np.any(level_db < 0)):
            raise table.error(
                "the unit is ambiguous, and these could be linear values; put dB or dBm in the "
                "heading, or pass --level",
                column,
            )
        kinds[kind] = column
    if given:
        if contrary := kinds.keys() & {"snr", "dbm"} - {given}:
            raise table.error(f"the heading contradicts --level {given}", kinds[contrary.pop()])
        return given
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise table.error(f"not the same kind of level as {first.heading}", second)
    if stated := next(iter(kinds)):
        return stated
    low = not np.any(level_db > _LEAST_SNR_DB)
    taken = "relative dB, being too low for an SNR" if low else "SNR in dB"
    notes.append(f"{table.path}: the levels are taken as {taken}; --level says otherwise.")
    return "relative" if low else "snr"


def _lookalikes(path: Path | str, names: list[str]) -> list[str]:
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
