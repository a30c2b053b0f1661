"""Run folders with a real fit and a real plan, and invented training whose sums are known."""

import html
import re
from functools import cache

import numpy as np

from benchmarks._optimizer_instances import task_times
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.files.saved_sweep import write_sweep
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.optimizer.asynchronous import place_for_influence
from pinchlab.controller.optimizer.constants import c_from_labels, default_nu_over_omega
from pinchlab.controller.optimizer.problem import Problem
from pinchlab.controller.optimizer.solve import solve, with_profile
from pinchlab.controller.records.folder import SWEEP, RunWriter
from pinchlab.controller.records.manifest import Manifest
from pinchlab.fl_runtime.settings import StrategySettings

AWKWARD = ("<script>", "=1+1", "$x_{$", '"><img src=x>', "__proto__", "{{ 7*7 }}")
STOPS_M = np.linspace(0, 10, 12)


def words(page):
    """The page as a reader meets it."""
    text = html.unescape(re.sub(r"<[^>]+>", " ", page.read_text().partition("<body>")[2]))
    assert "could not be drawn" not in text
    assert not re.search(r"\b(None|nan|inf)\b", text.partition("Settings and versions")[0])
    return " ".join(text.split()).replace("\N{MULTIPLICATION SIGN}", "x")


def client_names(count):
    return (*AWKWARD, *(f"client-{i:02d}" for i in range(len(AWKWARD), count)))[:count]


def rig(clients):
    devices = {"carriage": {"driver": "grbl"}, "clients": clients}
    return {"waveguide": {"length_m": 10.0}, "link": {"bandwidth_hz": 1e7}, **devices}


def label_counts(count):
    """Only the last client holds label 3."""
    counts = np.random.default_rng(1).integers(1, 60, (count, 4))
    counts[:-1, 3] = 0
    return counts


@cache
def channel(count):
    rng = np.random.default_rng(0)
    u_m, r_m = np.sort(rng.uniform(0, 10, count)), rng.uniform(1, 3, count)
    x_m = STOPS_M[:, None]
    snr_db = 22 - 0.4 * x_m - 10 * np.log10((x_m - u_m) ** 2 + r_m**2)
    snr_db += rng.normal(0, 0.2, snr_db.shape)
    sweep = Sweep.of(
        Reading(x, name, level, 1e7)
        for x, levels in zip(STOPS_M, snr_db, strict=True)
        for name, level in zip(client_names(count), levels, strict=True)
    )
    return snr_db, sweep, fit_channel(sweep, model="guided")


@cache
def planned(count, strategy):
    names, counts = client_names(count), label_counts(count)
    curves = channel(count)[2].curve(names)
    latency = task_times(curves, upload_bits=4e6, compute_s=0.1, bandwidth_hz=1e7)
    c = c_from_labels(counts)
    nu = default_nu_over_omega(c)
    problem = Problem(names, latency, c, counts.sum(1), 5, 1.0, nu, 0.3, ((0.0, 10.0),), 10.0)
    if strategy == "fedavg":
        return with_profile(problem, solve(problem))
    settings = StrategySettings(name=strategy, sample_size=5)
    return place_for_influence(problem, counts, settings, seed=0)


class Script:
    """Writes a run a stage at a time."""

    def __init__(self, folder, count=10, strategy="fedavg", settings=None, **manifest):
        self.folder, self.count, self.strategy = folder, count, strategy
        self.names = client_names(count)
        self.steps, self.train_s = 0, 0.0
        self._rng = np.random.default_rng(2)
        defaults = {
            "created": "2026-01-01T00:00:00+00:00",
            "seed": 0,
            "settings": {
                "rig": rig([{"name": name, "radio": "a"} for name in self.names]),
                "placement": "optimal",
                "sampling": "optimal",
                "target_accuracy": 0.7,
                "local": {"compute_s": [0.05, 0.15]},
                "strategy": {"name": strategy},
                **(settings or {}),
            },
            "versions": {"pinchlab": "0.1.0"},
            "rig": "mock",
            "uplink": "native",
            "links": dict.fromkeys(self.names, "radio"),
        }
        self.writer = RunWriter(folder, Manifest(**defaults | manifest), clock=self)

    def now_s(self):
        return self.train_s

    def emit(self, event, **fields):
        self.writer.emit(event, fields)
        return self

    def sweep(self):
        snr_db, sweep, _ = channel(self.count)
        self.emit("stage", name="sweep", total=22)
        for x_m, levels in zip(STOPS_M, snr_db, strict=True):
            levels = dict(zip(self.names, levels, strict=True))
            self.emit("reading", x_m=x_m, snr_db=levels, purpose="sweep")
        write_sweep(self.folder / SWEEP, sweep)
        return self

    def fit(self):
        revision = self.writer.revise("calibration", channel(self.count)[2])
        return self.emit("calibration", revision=revision, model="guided")

    def plan(self):
        self.emit("stage", name="optimize", total=None)
        plan = self.planned = planned(self.count, self.strategy)
        self.latency_s = {name: client.latency_s for name, client in plan.clients.items()}
        self.revision = self.writer.revise("plan", plan)
        fields = {"x_m": plan.x_m, "q": plan.q or None, "objective": plan.objective}
        return self.emit(
            "plan", revision=self.revision, latency_s=self.latency_s, ripple_gain=None, **fields
        )

    def park(self, **stage):
        for name, counts in zip(self.names, label_counts(self.count), strict=True):
            self.emit("join", client=name, label_counts=counts)
        self.x_m = self.planned.x_m
        return self.emit("move", x_m=self.x_m).emit("stage", name="train", total=30, **stage)

    def ready(self, **stage):
        return self.sweep().fit().plan().park(**stage)

    def replayed(self, centre_s, predicted_s, duration_s, dropped=()):
        """A round with typed times."""
        self.steps += 1
        self.train_s += duration_s
        times_s = {"centre_s": centre_s, "predicted_s": predicted_s, "duration_s": duration_s}
        clients = {"draws": {"=1+1": 1}, "latency_s": {"=1+1": duration_s}, "dropped": dropped}
        return self.emit("round", round=self.steps, plan=self.revision, **clients, **times_s)

    def visit(self, name, air_s=4.0):
        """The client uploads while the antenna goes to it, at 0.1 m/s if that is soon enough."""
        began_s, to_m = self.train_s, channel(self.count)[2].clients[name].u_m
        to_m = min(max(to_m, self.x_m - 0.1 * air_s, 0), self.x_m + 0.1 * air_s, 10)
        self.train_s += air_s
        ended_s = began_s + abs(to_m - self.x_m) / 0.1
        self.emit("arrival", client=name, air_s=air_s, ended_s=self.train_s, x_m=to_m)
        self.emit("travel", began_s=began_s, ended_s=ended_s, from_m=self.x_m, to_m=to_m)
        self.x_m = to_m
        return self

    def round(self, drawn, dropped=(), slower=1.05):
        self.steps += 1
        latency_s = {name: slower * self.latency_s[name] for name in drawn if name not in dropped}
        predicted_s = max(self.latency_s[name] for name in drawn)
        duration_s = slower * predicted_s
        self.train_s += duration_s
        for name in latency_s:
            self.emit("arrival", client=name, staleness=0)
        return self.emit(
            "round",
            round=self.steps,
            draws=dict.fromkeys(drawn, 1),
            weights=dict.fromkeys(latency_s, 0.2),
            duration_s=duration_s,
            predicted_s=predicted_s,
            plan=self.revision,
            latency_s=latency_s,
            dropped=dropped,
        )

    def arrival(self, buffer, weights):
        self.steps += 1
        self.train_s += 0.05
        self.emit("arrival", client=buffer[-1], staleness=1)
        return self.emit("aggregate", buffer=buffer, weights=weights)

    def test(self, accuracy, **metrics):
        return self.emit(
            "evaluate", step=self.steps, train_s=self.train_s, accuracy=accuracy, metrics=metrics
        )

    def train(self, steps=30):
        for step in range(1, steps + 1):
            drawn = [self.names[i] for i in self._rng.choice(self.count, 5, replace=False)]
            accuracy = 0.1 + 0.65 * (step / steps) ** 0.4
            if self.strategy == "fedavg":
                self.round(drawn).test(accuracy, loss=1 / step)
            else:
                self.arrival(drawn, [0.2] * 5).test(accuracy, rare_accuracy=accuracy / 2, rho=1.0)
        return self

    def end(self, outcome="completed", error=None):
        self.emit("end", outcome=outcome, error=error)
        self.writer.update(outcome=outcome, error=error)
        self.writer.log.close()
        return self.folder
