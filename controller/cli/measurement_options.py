"""The options of every command that reads measurement files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pinchlab._errors import InputError

if TYPE_CHECKING:
    from pinchlab.calibration.channel.observations import Geometry
    from pinchlab.calibration.files.measurements import Measurements
    from pinchlab.calibration.sweep import Sweep

ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="KEY=HEADING", help="Read a column as this key: x_mm=Pos."),
]
LevelOption = Annotated[
    Literal["snr", "dbm", "relative"] | None,
    typer.Option("--level", help="What the levels are, if the headings do not say."),
]
FrequencyOption = Annotated[
    float | None,
    typer.Option("--frequency-hz", help="Take traces' levels here, not as the band's mean."),
]
ParameterOption = Annotated[
    str | None,
    typer.Option(
        "--parameter", metavar="S21", help="The S-parameter; S21,S31 is a receiver on each port."
    ),
]
FILES_HELP = "Sweeps (CSV, .xlsx), Touchstone files, analysers' exports, an index, or folders."

_KEYS = (
    *("x_m", "client", "snr_db", "level_dbm", "path_loss_db", "noise_bandwidth_hz", "status"),
    *("t_s", "frequency_hz", "file", "u_m", "r_m", "bits", "bytes", "upload_s", "compute_s"),
    *("emulated", "together"),
)


def parse_columns(options: list[str] | None) -> dict[str, str]:
    """Each --column, as a key and the file's own heading."""
    from pinchlab.calibration.files.cells import Column

    pairs = [option.partition("=") for option in options or []]
    for key, equals, heading in pairs:
        if not key.strip() or not heading.strip():
            given = key + equals + heading
            raise InputError(f"--column {given}: expected KEY=HEADING, such as x_mm=Position")
        if Column.of(0, key).name not in {Column.of(0, known).name for known in _KEYS}:
            raise InputError(f"--column {key}: unknown key; the keys are {', '.join(_KEYS)}")
    return {key.strip(): heading for key, _, heading in pairs}


def read_given(
    files: list[Path],
    column: ColumnOption,
    level: LevelOption,
    frequency_hz: FrequencyOption,
    parameter: ParameterOption,
) -> "Measurements":
    from pinchlab.calibration.files.measurements import read_measurements

    columns = parse_columns(column)
    return read_measurements(
        files, columns=columns, level=level, frequency_hz=frequency_hz, parameter=parameter
    )


def read_surveyed(
    path: Path, column: ColumnOption, sweep: "Sweep", files: list[Path]
) -> "Geometry":
    from pinchlab.calibration.files.sweeps import read_geometry

    surveyed = read_geometry(path, parse_columns(column))
    # With one client on each side, a name that either file leaves out is no obstacle.
    if len(surveyed) == len(sweep.clients) == 1 and (
        "" in surveyed or sweep.clients[0] == files[0].stem
    ):
        return dict(zip(sweep.clients, surveyed.values(), strict=True))
    return surveyed


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse to write over a folder, an input or another output."""
    from pinchlab.calibration.files.workbook import split_sheet

    taken = {split_sheet(path)[0].resolve() for path in inputs if path}
    for output in filter(None, outputs):
        if output.is_dir():
            raise InputError(f"{output} is a folder; name a file")
        if output.resolve() in taken:
            raise InputError(f"{output} is also read or written by this command; name another file")
        taken.add(output.resolve())
