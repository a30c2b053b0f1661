"""The air between the clients and the server: which upload ends next. No clock, no I/O."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from pinchlab.fl_runtime.strategies.protocol import State

UploadTime = Callable[[str, int], float]
"""Seconds that this client needs, as of now, to upload this many bits."""


@dataclass
class Upload:
    client: str
    bits: int
    start_s: float
    whole_s: float
    """What all of it would take at the present rate."""
    aired_s: float = 0.0
    left: float = 1.0
    """Its time in the air before the rate last changed, and the share then still to send."""
    air_s: float = 0.0
    lost: bool = False

    @property
    def end_s(self) -> float:
        return self.start_s + self.air_s


class Medium:
    """An upload is lost once it has taken `limit_s`; with no limit, if its link carries nothing."""

    def __init__(self, upload_time: UploadTime, limit_s: float = math.inf) -> None:
        self._upload_time = upload_time
        self._limit_s = limit_s
        self._uploads: dict[str, Upload] = {}
        self.next: Upload | None = None

    @property
    def next_s(self) -> float:
        return self.next.end_s if self.next else math.inf

    def add(self, client: str, bits: int, ready_s: float) -> None:
        upload = Upload(client, bits, ready_s, float(self._upload_time(client, bits)))
        self._uploads[client] = self._timed(upload)
        if upload.end_s < self.next_s:
            self.next = upload

    def finish(self) -> Upload:
        """Takes away the upload that ends next."""
        assert self.next
        upload = self._uploads.pop(self.next.client)
        self._find_next()
        return upload

    def drop(self, client: str) -> None:
        if self._uploads.pop(client, None):
            self._find_next()

    def retime(self, now_s: float) -> None:
        """The links may have changed, so what is still to send goes at the new rates."""
        for upload in self._uploads.values():
            whole_s = float(self._upload_time(upload.client, upload.bits))
            if upload.end_s > now_s and whole_s != upload.whole_s:
                aired_s = max(now_s - upload.start_s, 0.0)
                if aired_s > upload.aired_s:
                    upload.left -= (aired_s - upload.aired_s) / upload.whole_s
                upload.aired_s, upload.whole_s = aired_s, whole_s
                self._timed(upload)
        self._find_next()

    def state(self) -> State:
        return {"uploads": [vars(upload) for upload in self._uploads.values()]}

    def restore(self, state: State) -> None:
        self._uploads = {upload["client"]: Upload(**upload) for upload in state["uploads"]}
        self._find_next()

    def _timed(self, upload: Upload) -> Upload:
        upload.air_s = upload.aired_s + upload.left * upload.whole_s
        upload.lost = not upload.air_s < self._limit_s
        if upload.lost:
            upload.air_s = self._limit_s if self._limit_s < math.inf else upload.aired_s
        return upload

    def _find_next(self) -> None:
        self.next = min(self._uploads.values(), key=attrgetter("end_s"), default=None)
