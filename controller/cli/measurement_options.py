"""The options of every command that reads measurement files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pinchlab._errors import InputError

if TYPE_CHECKING:
    from pinchlab.calibration.channel.observations import Geometry
    from pinchlab.calibration.files.choices import Choices
    from pinchlab.calibration.files.report import ReadLog
    from pinchlab.calibration.sweep import Sweep

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="KEY=COLUMN",
        help="Read a column, by its heading or its number from 1, as this key: x_mm=Pos.",
    ),
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="COLUMN=VALUE", help="Read only the rows with this value."),
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COLUMN", help="Leave a column out, and pool its rows."),
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="COLUMN", help="Read a column as a client's levels."),
]
ReceiverOption = Annotated[
    str | None,
    typer.Option("--receiver", metavar="NAME", help="The one receiver, whatever the files' names."),
]
TraceOption = Annotated[
    Literal["mean", "tone"] | None,
    typer.Option("--trace", help="Take each trace's mean power, or its strongest tone."),
]
LevelOption = Annotated[
    Literal["snr", "dbm", "relative"] | None,
    typer.Option("--level", help="What the levels are, if the headings do not say."),
]
FrequencyOption = Annotated[
    float | None,
    typer.Option("--frequency-hz", help="Take traces' levels here, not as a mean or a tone."),
]
ParameterOption = Annotated[
    str | None,
    typer.Option(
        "--parameter", metavar="S21", help="The S-parameter; S21,S31 is a receiver on each port."
    ),
]
FILES_HELP = "Sweeps (CSV, .xlsx), Touchstone files, analysers' exports, an index, or folders."


def choices_of(
    *,
    column: ColumnOption,
    where: WhereOption,
    ignore: IgnoreOption,
    keep: KeepOption,
    level: LevelOption,
    parameter: ParameterOption,
    frequency_hz: FrequencyOption,
    trace: TraceOption,
    receiver: ReceiverOption,
) -> "Choices":
    from pinchlab.calibration.files.choices import Choices

    return Choices.of(
        columns=_pairs("--column", column, "KEY=HEADING or KEY=N, such as x_mm=Position"),
        where=_pairs("--where", where, "COLUMN=VALUE, such as polarisation=co"),
        ignore=ignore or (),
        keep=keep or (),
        level=level,
        parameter=parameter,
        frequency_hz=frequency_hz,
        trace=trace,
        receiver=receiver,
    )


def _pairs(option: str, given: list[str] | None, expected: str) -> dict[str, list[str]]:
    """The values that an option of the form NAME=VALUE gives to each name."""
    values: dict[str, list[str]] = {}
    for text in given or []:
        name, _, value = text.partition("=")
        if not name.strip() or not value.strip():
            raise InputError(f"{option} {text}: expected {expected}")
        values.setdefault(name, []).append(value)
    return values


def read_surveyed(
    path: Path, choices: "Choices", log: "ReadLog", sweep: "Sweep", files: list[Path]
) -> "Geometry":
    from pinchlab.calibration.files.geometry import read_geometry

    surveyed = read_geometry(path, choices, log)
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
