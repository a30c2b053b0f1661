"""Puts a run together from its settings. What it hands on never asks what is real or a mock."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

import numpy as np

from pinchlab._clock import Clock, RealClock, VirtualClock
from pinchlab._warnings.base import RunWarning
from pinchlab._warnings.position import TravelOnPaper, TravelShort, TravelUnchecked
from pinchlab.calibration.files.saved_sweep import load_sweep
from pinchlab.calibration.sweep import Sweep
from pinchlab.controller.experiment.adaptation import Adaptation
from pinchlab.controller.experiment.current_plan import CurrentPlan
from pinchlab.controller.experiment.loop import Experiment, TrainingLimits
from pinchlab.controller.experiment.monitor import Monitor
from pinchlab.controller.experiment.move_cost import MoveCosts
from pinchlab.controller.experiment.preparation import Preparation
from pinchlab.controller.experiment.roaming import RoamingChecks
from pinchlab.controller.experiment.scheduler import UploadScheduler
from pinchlab.controller.experiment.steps import StepRunner
from pinchlab.controller.experiment.transports import TransportFactory
from pinchlab.controller.experiment.trial_runs import estimate_by_trial_runs
from pinchlab.controller.experiment.uplinks import Uplinks
from pinchlab.controller.experiment.upload_checks import UploadChecks
from pinchlab.controller.measuring.apparatus import Apparatus
from pinchlab.controller.measuring.calibrating import CalibrationSource
from pinchlab.controller.measuring.link_profiler import LinkProfiler
from pinchlab.controller.measuring.position_check import PositionCheck
from pinchlab.controller.measuring.procedures import Refinement
from pinchlab.controller.measuring.sweep_store import SweepStore, fitter
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.policies.history import History
from pinchlab.controller.preflight.inputs import Inputs
from pinchlab.controller.preflight.sanity_checks import check_time_out
from pinchlab.controller.records.folder import CALIBRATION, CHECKPOINT, SERIAL_LOG, SWEEP, RunWriter
from pinchlab.controller.records.recorder import Recorder
from pinchlab.controller.records.run import load_run
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.rig.rig import Rig
from pinchlab.controller.settings.experiment import ExperimentSettings, check_placement
from pinchlab.controller.settings.mode import Mode
from pinchlab.fl_runtime.dispatch import Emit
from pinchlab.fl_runtime.federation import Federation
from pinchlab.fl_runtime.network.launcher import LocalClients
from pinchlab.fl_runtime.transport import Transport

_NOTABLE_REACH = 0.95
_RADIO_LAUNCHER = "pinchlab.controller.experiment.mock_clients"


class Assembly:
    """Builds a run's parts. Making one checks every file, and `stack` ends the local clients."""

    def __init__(self, settings: ExperimentSettings, stack: ExitStack, cancel: Event | None):
        self._settings, self._cancel = settings, cancel
        self.mode = Mode.of(settings)
        self._local_clients = None
        if self.mode.local_clients:
            # Started first, so that its import of torch overlaps this process's own.
            launcher = _RADIO_LAUNCHER if self.mode.over_the_air else None
            self._local_clients = stack.enter_context(LocalClients(launcher))
        self.inputs = Inputs.of(settings, self.mode)

    def make_clock(self, stopped_s: float = 0.0, checkpoint_s: float = 0.0) -> Clock:
        """A resumed run's virtual clock goes back to its checkpoint, so that the run repeats."""
        return RealClock(stopped_s) if self.mode.is_real_time else VirtualClock(checkpoint_s)

    @contextmanager
    def open(
        self, clock: Clock, writer: RunWriter, recorder: Recorder, rig: Rig | None = None
    ) -> Iterator[Experiment]:
        """Opens the rig and the transport, without moving. A `rig` that is given stays open."""
        with ExitStack() as stack:
            rig = rig or stack.enter_context(
                open_rig(
                    self.mode.rig_to_open,
                    cancel=self._cancel,
                    serial_log=writer.folder / SERIAL_LOG,
                    simulated=self.mode.devices == "simulated",
                )
            )
            writer.update(devices=writer.manifest.devices | rig.describe())
            stack.enter_context(rig.antenna.attached(clock, recorder, self._settings.motion))
            planner = self._within_reach(rig, recorder)
            transports = TransportFactory(
                self._settings, self.mode, self.inputs, rig, self._local_clients, self._cancel
            )
            transport, uplinks = transports.open(stack, clock, writer, recorder)
            federation = self._federation(transport, writer.emit)
            federation.reports_loss |= self.inputs.policy.needs_loss

            apparatus = Apparatus.of(rig, recorder, self._settings.sweep)
            check = PositionCheck(apparatus)
            profiler = self._link_profiler(apparatus, check, federation, transports, uplinks)
            source = self._calibration_source(writer.folder)
            refinements = self._refinements(profiler, recorder)
            preparation = Preparation(apparatus, check, source, planner, refinements, profiler)
            plan = CurrentPlan(writer, recorder, uplinks)
            yield self._experiment(clock, writer, rig, federation, preparation, plan)

    def _experiment(
        self,
        clock: Clock,
        writer: RunWriter,
        rig: Rig,
        federation: Federation,
        preparation: Preparation,
        plan: CurrentPlan,
    ) -> Experiment:
        settings, policy = self._settings, self.inputs.policy
        apparatus, check = preparation.apparatus, preparation.check
        history = History(load_run(writer.folder).events)
        writer.observers.append(history.note)
        scheduler = UploadScheduler()
        steps = StepRunner(
            clock=clock,
            antenna=rig.antenna,
            federation=federation,
            plan=plan,
            policy=policy,
            scheduler=scheduler,
            history=history,
            recorder=apparatus.recorder,
            upload_checks=UploadChecks(self.mode.times_uploads),
            travel_warning=self._travel_warning(rig),
        )
        steps_a_round = 1 if settings.strategy.synchronous else len(settings.rig.names)
        monitor = Monitor(
            settings.adapt,
            MoveCosts(rig.settings, settings.sweep, rig.allowed),
            every=settings.adapt.every * steps_a_round,
            times_uploads=self.mode.times_uploads,
        )
        roaming_checks = RoamingChecks(apparatus, check, monitor, plan, settings.policy.is_own)
        # A draft of a sweep during training would replace the calibration that is in force.
        store = replace(preparation.source.store, saves_drafts=False, interrupted=None)
        new_sweep = replace(preparation.source, store=store, saved=None)
        check_local_clients = self._local_clients.check if self._local_clients else None
        return Experiment(
            writer=writer,
            recorder=apparatus.recorder,
            rig=rig,
            antenna=rig.antenna,
            task=self.inputs.task,
            federation=federation,
            wait_for_clients=partial(
                federation.wait_for_clients, settings.server.join_timeout_s, check_local_clients
            ),
            preparation=preparation,
            plan=plan,
            policy=policy,
            scheduler=scheduler,
            steps=steps,
            monitor=monitor,
            roaming_checks=roaming_checks,
            adaptation=Adaptation(apparatus, check, monitor, roaming_checks, plan, new_sweep),
            limits=TrainingLimits.of(settings),
        )

    def _federation(self, transport: Transport, emit: Emit) -> Federation:
        settings = self._settings
        return Federation(
            transport,
            self.inputs.task,
            settings.strategy,
            settings.rig.names,
            settings.seed,
            emit,
            self._cancel,
            packing=self.inputs.trial.packing,
        )

    def _within_reach(self, rig: Rig, recorder: Recorder) -> Planner:
        """The planner, held to the firmware's own travel, which may be less than the file says."""
        planner = self.inputs.planner
        if self.mode.devices == "closed":
            return planner
        check_placement(planner.placement, rig.allowed)
        if np.ptp(rig.allowed) < _NOTABLE_REACH * np.ptp(planner.room.allowed):
            recorder.warn(TravelShort(rig.allowed))
        return replace(planner, room=replace(planner.room, allowed=rig.allowed))

    def _calibration_source(self, folder: Path) -> CalibrationSource:
        settings = self._settings.calibration
        # A simulated sweep takes no time, so it is neither worth showing nor worth taking up again.
        is_slow = self.mode.devices != "simulated"
        store = SweepStore(
            fitter(settings),
            folder / SWEEP,
            folder / CALIBRATION,
            saves_drafts=is_slow,
            interrupted=_interrupted_sweep(folder) if is_slow else None,
        )
        return CalibrationSource(
            store, self.inputs.saved, self.mode.needs_curves, settings.skip_no_signal
        )

    def _link_profiler(
        self,
        apparatus: Apparatus,
        check: PositionCheck,
        federation: Federation,
        transports: TransportFactory,
        uplinks: Uplinks,
    ) -> LinkProfiler | None:
        settings, mode = self._settings, self.mode
        gradients = settings.optimizer.c == "gradients"
        if not (mode.is_real_time or gradients):
            if not mode.probes_link:
                return None
            # Only the link is unknown, so no model is trained and no virtual time goes by.
            federation = self._federation(transports.for_timing_only(uplinks), lambda *_: None)
            federation.wait_for_clients(0)
        return LinkProfiler(
            apparatus,
            check,
            federation,
            set_links=uplinks.expect,
            alone=settings.calibration.probes if mode.probes_link else 0,
            gradients=gradients,
            routed=bool(settings.rig.physics) or mode.over_the_air,
        )

    def _refinements(self, profiler: LinkProfiler | None, recorder: Recorder) -> list[Refinement]:
        settings = self._settings
        refinements: list[Refinement] = [check_time_out]
        if profiler:
            refinements.append(profiler.profile)
        if settings.chooses_q and settings.optimizer.nu_over_omega == "pilot":
            task, cancel = self.inputs.task, self._cancel
            refinements.append(
                partial(estimate_by_trial_runs, task=task, recorder=recorder, cancel=cancel)
            )
        return refinements

    def _travel_warning(self, rig: Rig) -> RunWarning | None:
        """What the user must know if the antenna ever travels during training."""
        settings = self._settings
        if not settings.rig.carriage:
            return TravelOnPaper(settings.motion.speed_m_per_s)
        if rig.antenna.device_travels and not (settings.rig.measured and settings.adapt.every):
            return TravelUnchecked(has_radio=bool(settings.rig.measured))
        return None


def _interrupted_sweep(folder: Path) -> Sweep | None:
    """The stops of a sweep that a run made before it was stopped, short of training."""
    if (folder / CHECKPOINT).exists() or not (folder / SWEEP).exists():
        return None
    stages = [stage["name"] for stage in load_run(folder).table("stage")]
    # A spot check saves its readings under the same name.
    writers = [name for name in stages if name in ("sweep", "spot_check")]
    return load_sweep(folder / SWEEP) if writers and writers[-1] == "sweep" else None
