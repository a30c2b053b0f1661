"""Upgrades what earlier releases stored, as it is read. Files on disk are left as they are.

Format 1 was written by releases 0.1.0 and 0.2.0. Settings, calibrations and studies have the same
shape in format 2, but for the codes of a link's warnings. Those, checkpoints and event logs are
upgraded here.
"""

import math
import re
from typing import Any

from pinchlab.calibration.link.fit import LatencyFit
from pinchlab.fl_runtime.checkpoint import StoredCheckpoint

Stored = dict[str, Any]

# Format 1 told these warnings from others by their words alone.
_WARNINGS_OF_FORMAT_1 = (
    (r"may not have been where it was sent", "steps_in_doubt", "slip"),
    (r"may have slipped, and sweep.prove_position is off", "slip_suspected_without_check", "slip"),
    (r"may have slipped", "slip_suspected_without_switch", "slip"),
    (r"position is unproved", "position_unreadable", "unchecked"),
    (r"no position can be proved", "room_unsteady", "unchecked"),
    (r"times are in doubt", "steps_unchecked", "unchecked"),
    (r"nothing checks that the carriage keeps", "travel_unchecked", "unchecked"),
    (r"times Shannon's rate, which is impossible", "uploads_too_fast", "path"),
    (r"dB were hardly slower than at", "uploads_ignore_snr", "path"),
    (r"times as long as lone ones", "uploads_contend", None),
)


def upgrade_settings(settings: Stored) -> Stored:
    """Brings the stored settings of a run up to date. One with no `sweep.method` made stops."""
    return settings | {"sweep": {"method": "stops"} | settings.get("sweep", {})}


def upgrade_event(event: Stored, settings: Stored) -> Stored:
    """Brings one event of a run with these settings up to date.

    A resumed run's log holds events of several formats, so each is judged by its own fields.
    """
    match event["event"]:
        case "warning" if "code" not in event:
            return event | _warning_fields(event)
        case "decision" if event["action"] != "move":
            # Release 0.1.0 worded a move as made, also where it was only weighed.
            as_made = r"^moving (to .+?) gains (.+?) takes"
            reason = re.sub(as_made, r"a move \1 would gain \2 take", event["reason"])
            return event | {"reason": reason}
        case "round" if event.get("predicted_s"):
            # Format 1 capped the centre's time at the deadline, but not the run's own.
            deadline_s = settings["strategy"].get("deadline_s") or math.inf
            return event | {"predicted_s": min(event["predicted_s"], deadline_s)}
    return event


def link_warning_codes(fit: LatencyFit) -> list[str]:
    """Returns the code of each of a saved link's warnings."""
    if len(fit.warning_codes) == len(fit.warnings):
        return list(fit.warning_codes)
    return [_warning_fields({"message": message})["code"] for message in fit.warnings]


def _warning_fields(warning: Stored) -> Stored:
    code, about = "unclassified", warning.get("about")
    for pattern, its_code, its_about in _WARNINGS_OF_FORMAT_1:
        if re.search(pattern, warning["message"]):
            code, about = its_code, its_about
            break
    return {"code": code, "subject": [], "values": {}, "about": about, "outcome": "", "remedy": ""}


def upgrade_checkpoint(stored: StoredCheckpoint) -> Stored:
    """Returns a checkpoint's parts, by the names under which the training loop saves them."""
    if stored.format_version == 1:
        return _checkpoint_from_format_1(stored.header["state"], stored.header["extra"])
    return dict(stored.header["state"])


def sent_whole_models(checkpoint: Stored) -> bool:
    """Whether release 0.1.0 saved it, whose clients always sent the whole model as float32."""
    return "codec" not in checkpoint["federation"]["identity"]


def _checkpoint_from_format_1(state: Stored, extra: Stored) -> Stored:
    # Release 0.1.0 had no policies, and its antenna never travelled.
    stepper = state.get("exact", {}).get("stepper", {})
    return {
        "seq": extra["seq"],
        "tested_step": extra["tested_step"],
        "federation": _federation(state),
        "plan": extra["standing"],
        "rig": extra["rig"],
        "antenna": _antenna(stepper.get("antenna", {}), extra["rig"]),
        "monitor": _monitor(extra),
        "scheduler": _scheduler(stepper.get("course")),
        "policy": stepper.get("policy"),
    }


def _federation(state: Stored) -> Stored:
    steps, train_s, version, probes, tasks_given = state["counters"]
    dispatcher = state["dispatcher"]
    if "pending" in dispatcher:
        # In release 0.1.0 an order had a fifth field, which nothing read.
        pending = {client: order[:4] for client, order in dispatcher["pending"].items()}
        dispatcher = {"held": []} | dispatcher | {"pending": pending}
    return {
        "identity": state["identity"],
        "model": {"weights": state["weights"], "version": version, "strategy": state["strategy"]},
        "steps": steps,
        "train_s": train_s,
        "probes": probes,
        "tasks_given": tasks_given,
        "participation": state["tally"],
        "dispatcher": dispatcher,
        "transport": _virtual_transport(state["clock"]) if state["clock"] else None,
        "codecs": None,
    }


def _virtual_transport(state: Stored) -> Stored:
    state = {"held_since_s": {}, "senders": {}, "unsendable": []} | state
    if "due" not in state:
        return state
    # Release 0.1.0 kept each order whole, with its upload's time and when it would arrive.
    due_s = {task: at_s for at_s, task, _ in state["due"]}
    training = []
    for order, upload_s in sorted(state["orders"], key=lambda pair: pair[0]["task"]):
        trained_s = due_s[order["task"]] - (upload_s if upload_s < math.inf else 0)
        training.append((trained_s, order))
    return state | {
        "training": training,
        "uploading": {},
        "medium": {"uploads": [], "free_s": 0.0},
        "change_s": state["now_s"],
    }


def _antenna(antenna: Stored, rig: Stored) -> Stored:
    progress, glide, track = antenna.get("progress", {}), antenna.get("glide", {}), None
    # A parked antenna's track was not kept up to date.
    if progress.get("away_m") is not None:
        # Only a simulated carriage travelled itself, and the rig's state says where it is.
        device_m = rig.get("believed_m")
        track = {
            "setting": math.nan if device_m is None else device_m,
            "start_m": glide["start_m"],
            "legs": glide["legs"],
            "link_setting": progress["away_m"],
            "link_until_s": progress["until_s"],
        }
    return {
        "travelled_m": progress.get("travelled_m", 0.0),
        "came_to_rest_s": progress.get("rested_s", -math.inf),
        "track": track,
        "leg_began_s": glide.get("leg_began_s"),
    }


def _monitor(extra: Stored) -> Stored:
    watch, patrol = extra.get("watch", {}), extra.get("patrol", {})
    return {
        "pending": watch.get("unsettled"),
        "forgone_gain": watch.get("forgone", 0.0),
        "retry_radios_s": watch.get("retry_s"),
        "upload_misses": extra["odd_uploads"],
        "read_at_travel_m": patrol.get("looked_at_m", 0.0),
        "checked_at_travel_m": patrol.get("proved_at_m", 0.0),
        "checked_step": patrol.get("proved_step", 0),
        # Its `trusted_step` also counted readings that could not have shown a slip.
        "vouched_step": patrol.get("proved_step", 0),
        "slips_in_a_row": patrol.get("slips", 0),
        "next_check_s": patrol.get("next_proof_s", 0.0),
    }


def _scheduler(course: Stored | None) -> Stored | None:
    if course is None:
        return None
    return {"trainers": course["trainers"], "setting": course["x_m"], "route": course["route"]}
