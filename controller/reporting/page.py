"""The parts of a page, and their rendering as one file that needs nothing else."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from pinchlab._errors import InputError
from pinchlab._files import write_atomically
from pinchlab._words import NOTHING
from pinchlab.controller.reporting.figures.style import inline_svg
from pinchlab.controller.reporting.gain import Claim
from pinchlab.controller.reporting.provenance import Badge

MOST_ROWS = 2000

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "assets"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Point(NamedTuple):
    topic: str
    text: str


class Plot(NamedTuple):
    svg: Markup
    caption: str


@dataclass(frozen=True)
class Table:
    """With a title, the table is folded under it."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    title: str = ""

    @classmethod
    def of(
        cls, columns: Mapping[str, Sequence[str]], *, words: Sequence[str] = (), title: str = ""
    ) -> "Table":
        """The first column and those in `words` are text. An empty column is left out."""
        kept = {
            heading: cells
            for heading, cells in columns.items()
            if any(cell not in ("", NOTHING) for cell in cells)
        }
        rows = [list(row) for row in zip(*kept.values(), strict=True)]
        if len(rows) > MOST_ROWS:
            title, rows = f"{title}: the last {MOST_ROWS:,} of {len(rows):,}", rows[-MOST_ROWS:]
        numeric = [index > 0 and heading not in words for index, heading in enumerate(kept)]
        return cls(list(kept), rows, numeric, title)


@dataclass(frozen=True)
class Section:
    title: str
    kind: str = ""
    points: Sequence[Point] = ()
    text: str = ""
    lists: Sequence[tuple[str, Sequence[str]]] = ()
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    listings: Sequence[Point] = ()


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    badges: Sequence[Badge] = ()
    alarm: str = ""
    tiles: Sequence[Sequence[Claim]] = ()
    """In rows."""

    def write(self, path: Path) -> Path:
        html = _TEMPLATES.get_template("report.html").render(page=self)
        # A folder's name need not be valid Unicode.
        write_atomically(path, html.encode(errors="replace"))
        return path


def plot(name: str, draw: Callable[[], Figure], caption: str) -> Plot:
    try:
        return Plot(Markup(inline_svg(draw(), name, caption)), caption)
    except Exception as error:  # A night's report is worth more than any one of its plots.
        return Plot(Markup(), f"This plot could not be drawn: {error!r}")


@contextmanager
def naming_missing_keys(place: object) -> Iterator[None]:
    """run.json's settings and the events are read as they are, with no schema."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{place}: run.json or an event lacks the key {error}") from error
