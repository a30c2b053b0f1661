"""An assembled run, taken through its stages: join, home, calibrate, time the link, park, train."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pinchlab.controller.experiment.calibrating import Calibrator
from pinchlab.controller.experiment.futility import check_time_out
from pinchlab.controller.experiment.standing import Standing
from pinchlab.controller.experiment.training import Training
from pinchlab.controller.measuring.comparing import Match
from pinchlab.controller.measuring.meter import Meter
from pinchlab.controller.measuring.park import Parked, left_the_crest, park, plan_from
from pinchlab.controller.measuring.probe import Prober
from pinchlab.controller.measuring.proof import TRIES, Prover
from pinchlab.controller.optimizer.planner import Planner
from pinchlab.controller.records.folder import CHECKPOINT, MODEL
from pinchlab.controller.records.manifest import Trained
from pinchlab.controller.settings.experiment import SweepSettings
from pinchlab.fl_runtime.learning.task import Task


@dataclass(frozen=True)
class Experiment:
    meter: Meter
    standing: Standing
    stops: SweepSettings
    calibrator: Calibrator
    prover: Prover
    prober: Prober | None
    pilots: Callable[[Planner], Planner] | None
    wait_for_clients: Callable[[], object]
    training: Training
    task: Task
    upload_limit_s: float

    def run(self) -> None:
        """Goes on from the folder's checkpoint, if it has one."""
        meter, standing, training = self.meter, self.standing, self.training
        folder = training.writer.folder
        rig_state = training.restore() if (folder / CHECKPOINT).exists() else None
        self._record_task()
        meter.begin("join", len(standing.planner.room.channel.sources))
        self.wait_for_clients()
        self._record_task()
        meter.begin("home")
        began_s, measured_s = meter.rig.full_scale_s, None
        meter.rig.home()
        if rig_state is None:
            self._prepare()
            probed_s = self.prober.federation.probed_s if self.prober else 0.0
            measured_s = meter.rig.full_scale_s - began_s + probed_s
        elif not meter.rig.restore(rig_state):
            training.watch.patrol.note_homed_unseen(training.federation.steps)
            training.watch.mover.go_back(standing.planner, standing.parked)
            training.stepper.antenna.moved_by_the_rig(parked=True)
        training.run(measured_s)
        self.task.save_model(folder / MODEL, training.federation.weights)

    def _record_task(self) -> None:
        task, writer = self.task, self.training.writer
        shares = {name: task.label_counts(name) for name in writer.manifest.links}
        reported = self.training.federation.label_counts
        trained = Trained(
            samples=sum(map(sum, shares.values())),
            labels=task.classes,
            parameters=task.layout.parameters.stop,
            rare_labels=task.settings.data.labels_counted_rare,
            rare_clients=task.rare_clients,
            unlike_their_shares=tuple(
                name for name, share in shares.items() if tuple(reported.get(name, share)) != share
            ),
        )
        if trained != writer.manifest.trained:
            writer.update(trained=trained)

    def _prepare(self) -> None:
        label_counts = dict(self.training.federation.label_counts)
        given = self.standing.planner.knowing(label_counts=label_counts)
        planner, parked, surprise = self._proved(partial(self.calibrator.calibrate, given))
        if surprise:
            self.meter.warn(
                f"the room has changed since it was measured ({surprise}); sweeping anew"
            )
            planner, parked, surprise = self._proved(partial(self.calibrator.sweep, given))
        if surprise:
            self.meter.warn(f"the SNRs differ from the calibration: {surprise}")
        if self.prober and self.prober.alone:
            if not planner.link.law.is_plain:
                planner, parked = self._timed_in_place(self.prober, planner, parked)
            snr_db = planner.snr_db(parked.plan.x_m, parked.levels.snr_db)
            for message in self.prober.doubts(planner, snr_db):
                self.meter.warn(message)
        self.standing.adopt(planner, parked)

    def _proved(self, calibrate: Callable[[], Planner]) -> tuple[Planner, Parked, str]:
        """One proof on parking covers every move before it. Any surprise is then the room's."""

        def work() -> tuple[Planner, Parked]:
            planner = calibrate()
            reused = planner.calibration is self.calibrator.saved
            planner = self._informed(planner)
            self.meter.begin("optimize")
            smooth = planner.with_uncertainty(planner.plan())
            self.prover.before_nearing_home(planner.calibration, smooth.x_m)
            for _ in range(TRIES):
                parked = park(self.meter, self.stops, planner, smooth)
                if reused:
                    self.prover.confirm(planner.calibration, parked.levels)
                else:
                    self.prover.prove(planner.calibration)
                if not left_the_crest(self.meter, self.stops, parked):
                    break
            return planner, parked

        planner, parked = self.prover.repeat(work, self.calibrator.discard)
        return planner, parked, Match.of(planner.calibration, self.meter, parked.levels).surprise

    def _informed(self, planner: Planner) -> Planner:
        check_time_out(planner, self.upload_limit_s)
        if self.prober:
            planner = self._probed(self.prober, planner)
        if self.pilots:
            self.meter.begin("pilot")
            planner = self.pilots(planner)
        return planner

    def _probed(self, prober: Prober, planner: Planner) -> Planner:
        """Probes near the final position, where uploads are quickest and most like the run's."""
        x_m = planner.plan(baselines=False).x_m
        self.prover.before_nearing_home(planner.calibration, x_m)
        self.meter.begin("probe")
        x_m = self.meter.move_to(x_m)
        levels = self.meter.levels("probe", self.stops.readings, planner.snr_db(x_m, {}))
        self.standing.stand_at(planner, x_m, levels)
        return prober.run(planner, self.standing.snr_db)

    def _timed_in_place(
        self, prober: Prober, planner: Planner, parked: Parked
    ) -> tuple[Planner, Parked]:
        """Where rates go in steps, the last move may have put a client on another one."""
        self.meter.begin("probe")
        x_m, levels = parked.plan.x_m, parked.levels
        planner = prober.time_in_turn(planner, planner.snr_db(x_m, levels.snr_db))
        return planner, replace(parked, plan=plan_from(planner, parked.plan, x_m, levels))
