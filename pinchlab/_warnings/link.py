"""Warnings about the uplink: its timing, its path and its clients' hosts."""

from dataclasses import dataclass

from pinchlab._warnings.base import RunWarning


@dataclass(frozen=True)
class LinkFitDoubtful(RunWarning):
    detail: str

    code = "link_fit_doubtful"
    outcome = "The fit is used as it is."
    remedy = ""

    @property
    def finding(self) -> str:
        return self.detail


@dataclass(frozen=True)
class UploadsTooFast(RunWarning):
    detail: str

    code = "uploads_too_fast"
    about = "path"
    outcome = "Their times are recorded as they were."
    remedy = ""

    @property
    def finding(self) -> str:
        return self.detail


@dataclass(frozen=True)
class BurstsOffPlan(RunWarning):
    worst_db: float

    code = "bursts_off_plan"
    outcome = "The plan still rests on the pilot's SNR."
    remedy = (
        "Send the pilot from the same transmitter, or correct uplink_offset_db or the typed level."
    )

    @property
    def finding(self) -> str:
        return (
            f"the bursts of {self.names} are up to {self.worst_db:+.1f} dB from the SNR that the "
            "plan has for them"
        )


@dataclass(frozen=True)
class BandNotShared(RunWarning):
    uploads: int
    share_of_time: float

    code = "band_not_shared"
    outcome = "The plan still has the clients take turns."
    remedy = "If each has its own band, set it to dedicated."

    @property
    def finding(self) -> str:
        return (
            f"link.access is shared, but {self.uploads} simultaneous uploads took "
            f"{self.share_of_time:.0%} of the time that they would in turn"
        )


@dataclass(frozen=True)
class UpdateSizeStrays(RunWarning):
    ratio: float

    code = "update_size_strays"
    outcome = (
        "Each is timed by its own bytes, but the plan and its predictions rest on the trial's."
    )
    remedy = "Let the codec's first update be as large as its usual one."

    @property
    def finding(self) -> str:
        return f"updates average {self.ratio:.2f} times the size of the codec's trial update"


@dataclass(frozen=True)
class UploadsNowSmaller(RunWarning):
    code = "uploads_now_smaller"
    outcome = "Later upload times are shorter than the earlier ones and than the plan's."
    remedy = "For times that compare, run the experiment again."

    @property
    def finding(self) -> str:
        return (
            "this run began by uploading its whole model as float32, and now sends only what "
            "trains, in its own precision"
        )
