"""The figures of "Tail-Latency-Aware Federated Learning with Pinching Antenna", redrawn."""

from pathlib import Path

import numpy as np

from pinchlab.controller.settings.study import Changes, StudySettings
from pinchlab.controller.studies.findings import Findings
from pinchlab.controller.studies.papers import tail_latency_figures as figures
from pinchlab.controller.studies.papers import tail_latency_tables as tables
from pinchlab.controller.studies.papers.built_in import Table, load_parts, publish, trained_on
from pinchlab.controller.studies.statistics import estimate

LAYOUTS = 10
"""The random placings of the clients that figures 5 and 6 average over. A tail needs more."""

_FULL: Changes = {"model.name": "cnn_mnist", "rig.link.bandwidth_hz": tables.BANDWIDTH_HZ}


def parts(size: str) -> dict[str, StudySettings]:
    return load_parts("tail-latency", tables.SNR_AT_1M_DB, _FULL if size == "full" else None)


def draw(findings: dict[str, Findings], folder: Path) -> None:
    if table := _learning_curves(findings):
        caption = f"Means and 95% intervals over seeds. {trained_on(findings['weak'])}"
        title = "Figure 7: training under a deadline"
        publish(figures.training(table), table, folder / "figure-7", title, caption)
    # The rest take a while, which someone who has pressed Ctrl-C should not wait for.
    if not any(part.outcomes.keys() & {"pending", "interrupted"} for part in findings.values()):
        _draw_theory(folder)


def _draw_theory(folder: Path) -> None:
    two_classes = "Two classes of client. The fast take 1 s, C_f = 1 and nu / omega = 1"
    means = f"Geometric means over {LAYOUTS} random layouts of 20 clients"
    contents = [
        (
            figures.premium,
            tables.premium(),
            "the tail-latency premium",
            f"{two_classes}; C_s = 0.25.",
        ),
        (
            figures.tails,
            tables.tails(3 * LAYOUTS),
            "the tail of the round time",
            f"K = 10, over {3 * LAYOUTS} random layouts. A curve ends at their slowest client.",
        ),
        (
            figures.phase_transition,
            tables.phase_transition(),
            "the collapse of the slow class",
            f"{two_classes}; Δ = 2 s. On the black line C_s² falls as 1 / K.",
        ),
        (
            figures.envelope,
            tables.envelope(),
            "latencies and the best J along the guide",
            "One random layout of 10 clients, with K = 10. Every position has its own best q.",
        ),
        (
            figures.trade_off,
            tables.trade_off(LAYOUTS),
            "round time against convergence",
            f"{means}. Lower left is better.",
        ),
        (
            figures.decomposition,
            tables.decomposition(LAYOUTS),
            "the two factors of J against the sample size",
            f"{means}: the fast share in the guide's first third, the rest in its last. "
            "Feed and centre have the same g.",
        ),
    ]
    for number, (plot, table, title, caption) in enumerate(contents, 1):
        stem = folder / f"figure-{number}"
        publish(plot(table), table, stem, f"Figure {number}: {title}", caption)


def _learning_curves(findings: dict[str, Findings]) -> Table:
    """A link's curves share their times, so that rows compare. Each ends with its shortest run."""
    table = []
    for link, part in findings.items():
        curves = {
            condition: [
                np.array([(test["train_s"], test["accuracy"]) for test in run.tests], float).T
                for run in seeds.values()
            ]
            for condition, seeds in part.completed.items()
            if seeds
        }
        ends_s = {each: min(times[-1] for times, _ in runs) for each, runs in curves.items()}
        times_s = np.union1d(
            np.linspace(0, max(ends_s.values(), default=0), 101), [*ends_s.values()]
        )
        for condition, runs in curves.items():
            [(_, samples)] = condition.point
            case = {"link": link, "samples_per_client": int(samples), "design": condition.variant}
            for time_s in times_s[times_s <= ends_s[condition]].tolist():
                accuracy = estimate([float(np.interp(time_s, *run)) for run in runs])
                ends = {"low": accuracy.low, "high": accuracy.high, "n": accuracy.n}
                table.append(case | {"time_s": time_s, "accuracy": accuracy.mean, **ends})
    return table
