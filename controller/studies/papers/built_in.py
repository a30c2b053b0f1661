"""What the built-in studies share: their shipped files, and figures saved beside their data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pinchlab._arrays import Floats
from pinchlab._files import write_rows
from pinchlab._settings import load_yaml
from pinchlab.controller.settings.study import Changes, StudySettings
from pinchlab.controller.studies.figures import save_both
from pinchlab.controller.studies.findings import Findings

ASSETS = Path(__file__).parent / "assets"
_FULL_SEEDS = tuple(range(10))

Table = list[dict[str, Any]]


def load_parts(study: str, names: Iterable[str], full: Changes | None) -> dict[str, StudySettings]:
    """The shipped files are the quick size. The full size has more seeds, and these changes."""
    parts = {name: load_yaml(ASSETS / f"{study}-{name}.yaml", StudySettings) for name in names}
    if full is None:
        return parts
    return {
        name: part.model_copy(update={"set": part.set | full, "seeds": _FULL_SEEDS})
        for name, part in parts.items()
    }


def where(table: Table, **wanted: object) -> Table:
    return [row for row in table if all(row[key] == value for key, value in wanted.items())]


def column(table: Table, key: str) -> Floats:
    """An empty cell becomes NaN, which is not drawn."""
    return np.array([row[key] for row in table], float)


def distinct(table: Table, key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in table))


def trained_on(findings: Findings) -> str:
    """For a caption, since --set may have changed the model or the data."""
    settings = findings.cells[0].settings
    source = settings.data.path or settings.data.loader
    data = Path(source).name if source else "the Fashion-MNIST subset"
    text = f"The model is {Path(settings.model.name).name}, trained on {data}, with emulated times."
    return f"{text} {findings.release_note}".strip()


def publish(figure: Figure, table: Table, stem: Path, title: str, caption: str) -> None:
    figure.suptitle(title)
    save_both(figure, stem, caption)
    write_rows(stem.with_suffix(".csv"), table)
