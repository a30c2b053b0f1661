"""Every remedy that a reader suggests, and the error that carries them.

tests/calibration/test_remedies.py follows each member of `Remedy`, and fails if one has no case.
"""

import shlex
from dataclasses import dataclass
from enum import Enum, unique

from pinchlab._errors import InputError


@unique
class Remedy(Enum):
    """What a user can do about a file. Each value is the remedy's wording."""

    # Options to pass.
    NAME_COLUMN = "if {heading} holds {key}, pass {options}"
    NUMBER_COLUMNS = "give the columns by number, each with its own unit, as in {options}"
    STATE_UNIT = "for {unit}, pass {options}"
    CHOOSE_LEVEL = "to read {heading} as the level, pass {options}"
    READ_AS_DB = "if they are levels in dB, pass {options}"
    READ_AS_LOSS = "if a larger number is a weaker signal, pass {options}"
    READ_AS_COMPLEX = "if they are real and imaginary parts, pass {options}"
    STATE_LEVEL = "if they are in dB, pass {options}"
    KEEP_COLUMN = "to read {heading} as a client's levels, pass {options}"
    IGNORE_COLUMN = "to leave {heading} out, pass {options}"
    SEPARATE_ROWS = "to fit each as a client of its own, pass {options}"
    CHOOSE_ROWS = "to fit only {value}, pass {options}"
    POOL_ROWS = "if they are repeats of one measurement, pass {options}"
    CHOOSE_PARAMETER = "to read {parameter} as the path to a receiver, pass {options}"
    CHOOSE_FREQUENCY = "to take the levels at {frequency}, pass {options}"
    TAKE_TONE = "to take the strongest tone, pass {options}"
    TAKE_MEAN = "to take the mean power over the band, pass {options}"
    NAME_RECEIVER = "if the files are all one receiver's, pass {options}"
    CHOOSE_SHEET = "name one or more of them, as in {sheet}"

    # Changes to a table.
    ADD_HEADER = "add a header with the columns {columns}"
    ADD_COLUMN = "give the table a column {key}"
    WRITE_UNIT = "state the unit in the heading, as in {example}"
    WRITE_POSITIONS = "if the columns are positions, give each its unit, as in 125mm"
    WRITE_DECIMAL_POINTS = "write every number with a decimal point and no thousands mark"
    WRITE_SEMICOLONS = "if the numbers have decimal commas, put semicolons between the cells"
    WRITE_DB = "convert the levels to dB, and say dB or dBm in the heading"
    WRITE_FORM = "put dB or lin in the heading"
    WRITE_BITS = "give the rate in bits, as in rate_mbps"
    WRITE_SMALL_DISTANCE = "write 0.001 m for a client on the line"
    HEAD_CLIENTS = "if the rows are receivers, name their column client"
    REMOVE_COLUMN = "remove one of the two"
    REMOVE_ROW = "remove the row"

    # Changes to files.
    PUT_POSITION_IN_NAME = "put the position in each file's name, as in hornA_x=125mm"
    MARK_POSITION = "write x= before the pinch's position only, as in x=1.25m or x=-5mm"
    MARK_NUMBER = "write run{digits} for a repeat, or rx{digits} for a receiver"
    WRITE_INDEX = "list the files in a table with the columns file, x_mm and client, and pass that"
    PASS_ALONE = "pass that file by itself, and not through an index"
    SAVE_TRANSMISSION = "save {parameter} too"
    SAVE_ONE_SWEEP = "save one sweep of one channel in each file"
    SAVE_AS_XLSX = "save it as .xlsx or CSV"
    SAVE_RESULTS = "open the workbook in a spreadsheet and save it"
    WRITE_OPTION_LINE = "say what the numbers are in the # line, as in '# GHz S DB R 50'"

    def advice(self, *options: str, **values: str) -> "Advice":
        """This remedy for one file: `options` are the arguments to add to the command."""
        return Advice(self, options, self.value.format(options=shlex.join(options), **values))


@dataclass(frozen=True)
class Advice:
    """A remedy, with the exact options that carry it out if it is not a change to a file."""

    remedy: Remedy
    options: tuple[str, ...]
    text: str


class ReadError(InputError):
    """A file cannot be read as it stands. Any one item of `advice` answers it."""

    def __init__(self, message: str, *advice: Advice | None) -> None:
        super().__init__(with_advice(message, *advice))
        self.advice = tuple(item for item in advice if item)


def with_advice(message: str, *advice: Advice | None) -> str:
    """The message followed by its remedies. None stands for a remedy that does not apply."""
    remedies = "; or ".join(item.text for item in advice if item)
    return f"{message}. {remedies[0].upper()}{remedies[1:]}" if remedies else message
