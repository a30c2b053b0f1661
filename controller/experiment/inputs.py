"""All that an experiment's files hold, read and checked before any device is opened."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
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
from pinchlab.controller.rig.room import load_curves, load_snrs, room_of
from pinchlab.controller.settings.experiment import ExperimentSettings
from pinchlab.controller.settings.radio_uplink import bandwidth_notes
from pinchlab.controller.settings.saved_link import SavedLink, choose_saved_link
from pinchlab.controller.settings.unused_keys import UnusedKey, keys_set, unused_in_experiment
from pinchlab.fl_runtime.codecs.trial import CodecTrial
from pinchlab.fl_runtime.learning.task import Task
from pinchlab.fl_runtime.sampling import mean_compute_s
from pinchlab.fl_runtime.strategies.loading import make_strategy
from pinchlab.fl_runtime.strategies.protocol import Setup
from pinchlab.fl_runtime.transport import Order

_SAFE_RATIO = (
    "nu/omega was not estimated: the safe default is in use. "
    "Set optimizer.nu_over_omega to pilot to estimate it."
)
_TIMED_ON_A_SHARED_BAND = (
    "The saved link was timed on a shared band, but link.access is not given, so each client is "
    "taken to have a band to itself. Set link.access to shared or dedicated."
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
    trial: CodecTrial
    needs: Needs
    unused_keys: list[UnusedKey]
    link_warnings: list[str]
    """Where the saved calibrations disagree with each other, or with the rig file, on the link."""

    @classmethod
    def of(cls, settings: ExperimentSettings) -> Self:
        names, seed, strategy = settings.rig.names, settings.seed, settings.strategy
        _check_can_measure(settings)
        room, saved = room_of(settings.rig), _saved_calibration(settings)
        fitter(settings.calibration)
        here = settings.server.local_clients(names) if settings.serves else names
        task = Task(settings.task, names, seed, remote=set(names).difference(here))
        task.rehearse(settings.goal.metric)
        rule = make_strategy(Setup(strategy, task.layout, names, settings.local.learning_rate))
        first = Order(names[0], 0, task.initial_weights(), seed=0)
        trial = CodecTrial.of(settings.codec, task.layout, task.learner(first.client), first)
        needs = Needs.of(settings, task.layout.size, trial, rule.needs_start)
        link, ratio = settings.rig.link, settings.optimizer.nu_over_omega
        if efficiency := settings.calibration.efficiency:
            link = link.model_copy(update={"efficiency": efficiency})
        notes = [_SAFE_RATIO] * (ratio == "safe" and settings.chooses_q) + settings.rig.link_notes
        notes += _instrument_notes(settings) + task.notes
        bits, curves = 8 * trial.upload_bytes, load_curves(settings.rig)
        saved_link = choose_saved_link(saved, curves, link, link.bandwidth_hz, bits)
        law = link.law(link.bandwidth_hz, saved_link.calibration)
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
        given = room, bits, knowledge, strategy, settings.optimizer, settings.parking
        follower = settings.motion if settings.placement == "follow" else None
        irregular = settings.local.irregular(strategy.synchronous)
        planner: Planner
        if strategy.synchronous:
            planner = RoundPlanner(*given, seed, settings.sampling)
        else:
            check_buffer(strategy, settings.arrivals)
            planner = ArrivalPlanner(*given, seed)
        planner = replace(
            planner, follower=follower, irregular=irregular, upload_limit_s=settings.upload_limit_s
        )
        check_time_out(planner.calibrated(saved) if saved else planner, settings.upload_limit_s)
        return cls(
            task=task,
            saved=saved,
            planner=planner,
            policy=Guard(settings.policy, names),
            trial=trial,
            needs=needs,
            unused_keys=unused_keys(settings),
            link_warnings=_link_warnings(settings, saved_link, law),
        )


def unused_keys(settings: ExperimentSettings) -> list[UnusedKey]:
    """The keys that the user set to no effect. It reads the calibration files for their scales."""
    files = list(load_curves(settings.rig).values())
    if settings.calibration.file and settings.rig.measured:
        files.append(Calibration.load(settings.calibration.file))
    return unused_in_experiment(settings, {saved.level for saved in files})


def keys_unused_by_all(conditions: Iterable[ExperimentSettings]) -> list[UnusedKey]:
    """The keys of a study that have no effect in any of the conditions that set them."""
    unused: dict[str, UnusedKey] = {}
    used: set[str] = set()
    for settings in conditions:
        here = {each.key: each for each in unused_keys(settings)}
        unused |= here
        used |= set(keys_set(settings)) - here.keys()
    return [each for key, each in unused.items() if key not in used]


def _link_warnings(settings: ExperimentSettings, saved: SavedLink, law: LatencyFit) -> list[str]:
    warnings = []
    # Timed uploads replace whatever the files say of the rates.
    if saved.disagreement and not settings.probes_link:
        warnings.append(saved.disagreement)
    if law.shared and settings.rig.link.access is None:
        warnings.append(_TIMED_ON_A_SHARED_BAND)
    return warnings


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
