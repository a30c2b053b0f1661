"""What a study found so far, read from its cells and written as tables."""

from collections import Counter
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pinchlab._files import write_rows
from pinchlab.controller.settings.goal import loss_of, main_metrics
from pinchlab.controller.studies.cells import Cell, Condition
from pinchlab.controller.studies.results import CellResult, load_result
from pinchlab.controller.studies.statistics import TIME, Row, Scores, scores, summarise

_PAIRED = ("paired_mean", "paired_low", "paired_high", "paired_n")


@dataclass(frozen=True)
class Findings:
    cells: list[Cell]
    score_window: float

    @cached_property
    def results(self) -> list[tuple[Cell, CellResult | None]]:
        return [(cell, load_result(cell.folder)) for cell in self.cells]

    @cached_property
    def completed(self) -> dict[Condition, dict[int, CellResult]]:
        runs: dict[Condition, dict[int, CellResult]] = {cell.condition: {} for cell in self.cells}
        for cell, result in self.results:
            if result and result.outcome == "completed":
                runs[cell.condition][cell.seed] = result
        return runs

    @cached_property
    def scores(self) -> dict[Condition, dict[int, Scores]]:
        return {
            condition: {seed: scores(run, self.score_window) for seed, run in seeds.items()}
            for condition, seeds in self.completed.items()
        }

    @cached_property
    def rows(self) -> list[Row]:
        return summarise(self.scores)

    @cached_property
    def main_metrics(self) -> list[str]:
        """The first is the baseline's goal."""
        return list(dict.fromkeys(m for each in self._settings for m in main_metrics(each)))

    @property
    def compares_unlike_losses(self) -> bool:
        return "loss" in self.main_metrics and len(set(map(loss_of, self._settings))) > 1

    @cached_property
    def _settings(self) -> list[dict[str, Any]]:
        settings = {cell.condition: cell.settings for cell in self.cells}.values()
        return [each.model_dump() for each in settings]

    @property
    def outcomes(self) -> Counter[str]:
        return Counter(result.outcome if result else "pending" for _, result in self.results)

    @property
    def provenance(self) -> str:
        kinds = ("{rig} rig, {uplink} uplink".format(**_kind(cell)) for cell in self.cells)
        return "; ".join(dict.fromkeys(kinds))

    def summary_table(self) -> list[dict[str, Any]]:
        kinds = {cell.condition: _kind(cell) for cell in self.cells}
        planned = Counter(cell.condition for cell in self.cells)
        return [
            {
                **_columns(row.condition),
                **kinds[row.condition],
                "metric": row.metric,
                **vars(row.estimate),
                "unfinished": planned[row.condition] - len(self.completed[row.condition]),
                "missed_target": row.missed,
                "baseline": row.baseline.label if row.baseline else None,
                "paired_as": row.paired and ("speed_up" if row.metric == TIME else "difference"),
                **dict(zip_longest(_PAIRED, astuple(row.paired) if row.paired else ())),
            }
            for row in self.rows
        ]

    def write_tables(self, folder: Path) -> None:
        runs = [self._run_row(cell, result, folder) for cell, result in self.results]
        write_rows(folder / "results.csv", runs)
        write_rows(folder / "summary.csv", self.summary_table())

    def _run_row(self, cell: Cell, result: CellResult | None, folder: Path) -> dict[str, Any]:
        run = self.scores[cell.condition].get(cell.seed)
        return {
            **_columns(cell.condition),
            "seed": cell.seed,
            **_kind(cell),
            "outcome": result.outcome if result else "pending",
            "error": result.error if result else None,
            "folder": cell.folder.relative_to(folder).as_posix(),
            "missed_target": run.missed if run else None,
            **(run.values if run else {}),
        }


def _kind(cell: Cell) -> dict[str, str]:
    return {"rig": cell.settings.rig_label, "uplink": cell.settings.uplink_in_use}


def _columns(condition: Condition) -> dict[str, Any]:
    variant = {"variant": condition.variant} if condition.variant else {}
    point = {key: _number_or_text(value) for key, value in condition.point}
    return {"condition": condition.label, **variant, **point}


def _number_or_text(text: str) -> float | str:
    """A negative number must not be taken for a formula, and guarded as text."""
    negative = text.startswith("-") and text[1:].replace(".", "", 1).isdecimal()
    return float(text) if negative else text
