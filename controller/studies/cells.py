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
from pinchlab.controller.settings.study import StudySettings


@dataclass(frozen=True)
class Condition:
    variant: str
    point: tuple[tuple[str, str], ...]
    """The grid's keys, and their values as text."""

    @property
    def label(self) -> str:
        parts = [self.variant, *(f"{key}={value}" for key, value in self.point)]
        return ", ".join(filter(None, parts)) or "experiment"


@dataclass(frozen=True)
class Cell:
    condition: Condition
    seed: int
    settings: ExperimentSettings
    folder: Path

    @property
    def label(self) -> str:
        return f"{self.condition.label}, seed {self.seed}"


def lay_out(study: StudySettings, folder: Path) -> list[Cell]:
    """Every cell, checked: condition by condition within each seed."""
    conditions = {
        Condition(variant, tuple(zip(study.grid, map(_text, values), strict=True))): {
            **study.set,
            **(changes or {}),
            **dict(zip(study.grid, values, strict=True)),
        }
        for values in product(*study.grid.values())
        for variant, changes in (study.variants or {"": None}).items()
    }
    bases = {each: _load(study, each, changes) for each, changes in conditions.items()}
    return [
        Cell(
            condition,
            seed,
            _seeded(
                base, seed, study.redraw_mock and "rig.physics.seed" not in conditions[condition]
            ),
            folder / "cells" / _slug(condition.label) / f"seed-{seed}",
        )
        for seed in study.seeds
        for condition, base in bases.items()
    ]


def interleaved(cells: list[Cell]) -> list[Cell]:
    """Whole seeds first, each starting one condition later, so that drift favours no method."""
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
    """Readable, safe as a folder's name, and distinct for distinct labels."""
    words = "-".join(re.findall(r"[a-z0-9]+", label.lower()))[:60]
    return f"{words}-{hashlib.sha256(label.encode()).hexdigest()[:6]}".lstrip("-")
