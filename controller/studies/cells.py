"""A study laid out as cells: one run for each condition and seed."""

import hashlib
import json
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pinchlab._errors import InputError
from pinchlab.controller.settings.experiment import ExperimentSettings, load_experiment
from pinchlab.controller.settings.mode import Mode
from pinchlab.controller.settings.study import StudySettings
from pinchlab.controller.studies.fingerprint import Fingerprint, fingerprint_of


@dataclass(frozen=True)
class Condition:
    """One variant at one point of the grid."""

    variant: str
    point: tuple[tuple[str, str], ...]
    """The grid's keys, and their values as text."""

    @property
    def label(self) -> str:
        parts = [self.variant, *(f"{key}={value}" for key, value in self.point)]
        return ", ".join(filter(None, parts)) or "experiment"


@dataclass(frozen=True)
class Cell:
    """One run of a study: a condition with a seed."""

    condition: Condition
    seed: int
    settings: ExperimentSettings
    folder: Path
    fingerprint: Fingerprint
    """Of its files when the study was laid out."""

    @property
    def mode(self) -> Mode:
        return Mode.of(self.settings)

    @property
    def label(self) -> str:
        return f"{self.condition.label}, seed {self.seed}"


def lay_out(study: StudySettings, folder: Path) -> list[Cell]:
    """List every cell, with its settings checked, condition by condition within each seed."""
    conditions: dict[Condition, dict[str, Any]] = {}
    for values in product(*study.grid.values()):
        point = dict(zip(study.grid, values, strict=True))
        point_as_text = tuple((key, _text(value)) for key, value in point.items())
        for variant, changes in (study.variants or {"": None}).items():
            conditions[Condition(variant, point_as_text)] = study.set | (changes or {}) | point
    bases = {each: _load(study, each, changes) for each, changes in conditions.items()}
    fingerprints = {condition: fingerprint_of(base) for condition, base in bases.items()}
    cells = []
    for seed in study.seeds:
        for condition, base in bases.items():
            redraw_mock = study.redraw_mock and "rig.physics.seed" not in conditions[condition]
            settings = _seeded(base, seed, redraw_mock)
            own_folder = folder / "cells" / _slug(condition.label) / f"seed-{seed}"
            cells.append(Cell(condition, seed, settings, own_folder, fingerprints[condition]))
    return cells


def interleaved(cells: list[Cell]) -> list[Cell]:
    """Order the cells seed by seed, rotating the conditions so that drift favours none of them."""
    by_seed: dict[int, list[Cell]] = {}
    for cell in cells:
        by_seed.setdefault(cell.seed, []).append(cell)
    return [
        row[(start + place) % len(row)]
        for start, row in enumerate(by_seed.values())
        for place in range(len(row))
    ]


def _load(
    study: StudySettings, condition: Condition, changes: dict[str, Any]
) -> ExperimentSettings:
    try:
        return load_experiment(study.experiment, changes)
    except InputError as error:
        cause = str(error).replace("--set: ", "")
        raise InputError(f"the study's condition {condition.label!r}: {cause}") from None


def _seeded(settings: ExperimentSettings, seed: int, redraw_mock: bool) -> ExperimentSettings:
    rig = settings.rig
    if redraw_mock and rig.physics and not rig.mock_address:
        rig = rig.model_copy(update={"physics": rig.physics.model_copy(update={"seed": seed})})
    return settings.model_copy(update={"seed": seed, "rig": rig})


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _slug(label: str) -> str:
    """Make a folder's name that is readable, safe, and distinct for distinct labels."""
    words = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:60]
    return f"{words}-{hashlib.sha256(label.encode()).hexdigest()[:6]}".lstrip("-")
