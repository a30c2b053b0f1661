"""All that an experiment's files hold, read and checked before any device is opened."""

from dataclasses import dataclass
from typing import Self

from pinchlab._errors import InputError
from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.calibration.result import Calibration
from pinchlab.controller.experiment.futility import check_buffer, check_time_out
from pinchlab.controller.experiment.needs import Needs
from pinchlab.controller.experiment.radio_uplink import ladder_law, within_range
from pinchlab.controller.measuring.sweep import fitter
from pinchlab.controller.optimizer.planner import ArrivalPlanner, Knowledge, Planner, RoundPlanner
from pinchlab.controller.policies.guard import Guard
from pinchlab.controller.rig.levels import require_snrs
from pinchlab.controller.rig.room import load_snrs, room_of
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.settings.radio_uplink import bandwidth_notes
from pinchlab.fl_runtime.codecs.trial import Trial
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.sampling import mean_compute_s
from pinchlab.fl_runtime.strategies.loading import make_strategy
from pinchlab.fl_runtime.strategies.protocol import Setup
from pinchlab.fl_runtime.transport import Order

_SAFE_RATIO = (
    "nu/omega was not estimated: the safe default is in use. "
    "Set optimizer.nu_over_omega to pilot to estimate it."
)
_NO_RIPPLE = (
    "Every level is averaged over a band, which hides the standing wave, so no crest is sought, "
    "and the link's own SNR is off by the ripple. Set the VNA's frequency_hz to the link's carrier."
)


@dataclass(frozen=True)
class Inputs:
    task: Task
    saved: Calibration | None
    planner: Planner
    """It knows only what the files say."""
    policy: Guard
    trial: Trial
    needs: Needs

    @classmethod
    def of(cls, settings: ExperimentSettings) -> Self:
        names, seed, strategy = settings.rig.names, settings.seed, settings.strategy
        _check_can_measure(settings)
        room, saved = room_of(settings.rig), _saved_calibration(settings)
        fitter(settings.calibration)
        task = Task(settings.task, names, seed)
        task.rehearse(settings.goal.metric)
        rule = make_strategy(Setup(strategy, task.layout, names, settings.local.learning_rate))
        first = Order(names[0], 0, task.initial_weights(), seed=0)
        trial = Trial.of(settings.codec, task.layout, task.learner(first.client), first)
        needs = Needs.of(settings, task.layout.size, trial, rule.needs_start)
        link, ratio = settings.rig.link, settings.optimizer.nu_over_omega
        if efficiency := settings.calibration.efficiency:
            link = link.model_copy(update={"efficiency": efficiency})
        notes = [_SAFE_RATIO] * (ratio == "safe" and settings.chooses_q) + settings.rig.link_notes
        notes += _instrument_notes(settings)
        law = link.law(link.bandwidth_hz, saved)
        if settings.over_the_air:
            notes += bandwidth_notes(settings.rig)
            room = within_range(room, settings.rig)
            law = ladder_law(settings.rig) if law == LatencyFit() else law
        knowledge = Knowledge(
            label_counts={name: task.label_counts(name) for name in names},
            compute_s=mean_compute_s(settings.local, names, task.rare_clients, seed),
            link=law,
            nu_over_omega=ratio if isinstance(ratio, float) else None,
            notes=tuple(notes),
        )
        bits = 8 * trial.upload_bytes
        given = room, bits, knowledge, strategy, settings.optimizer, settings.parking
        follower = settings.motion if settings.placement == "follow" else None
        irregular = settings.local.irregular(strategy.synchronous)
        planner: Planner
        if strategy.synchronous:
            planner = RoundPlanner(*given, seed, settings.sampling, irregular, follower=follower)
        else:
            check_buffer(strategy, settings.arrivals)
            planner = ArrivalPlanner(*given, seed, irregular, follower=follower)
        check_time_out(planner.calibrated(saved) if saved else planner, settings.upload_limit_s)
        return cls(task, saved, planner, Guard(settings.policy, names), trial, needs)


def _check_can_measure(settings: ExperimentSettings) -> None:
    if settings.offline:
        return
    if settings.rig.attended:
        raise InputError(
            "a run moves the pinch and reads the clients by itself, but this rig needs a person "
            "for that. First measure it with `pinchlab sweep --rig RIG.yaml --out DIR`, and then "
            "add `--set uplink=virtual --set calibration.file=DIR/calibration.json` to the run"
        )
    require_snrs(settings.rig)


def _instrument_notes(settings: ExperimentSettings) -> list[str]:
    rig = settings.rig_to_open
    return rig.instrument_notes + [_NO_RIPPLE] * (bool(rig.measured) and not rig.sees_ripple)


def _saved_calibration(settings: ExperimentSettings) -> Calibration | None:
    if (path := settings.calibration.file) is None:
        return None
    saved = load_snrs(settings.rig, path)
    if missing := [name for name in settings.rig.measured if name not in saved.clients]:
        raise InputError(f"{path} has no client {missing[0]!r}, which the rig measures")
    return saved if settings.rig.measured else None
