"""The report's section on updates that crossed the modem."""

from pinchlab._words import count
from pinchlab.calibration.link.model import Link
from pinchlab.controller.reporting.evidence import Evidence
from pinchlab.controller.reporting.figures.goodput import draw_goodput
from pinchlab.controller.reporting.page import Section, plot


def radio_section(evidence: Evidence) -> Section | None:
    if not (uploads := evidence.radio_uploads):
        return None
    keys = "signal_s", "air_s", "packets", "retries"
    signal_s, air_s, packets, retries = (sum(each[key] for each in uploads) for key in keys)
    text = (
        f"{count(len(uploads), 'update')} crossed in {count(packets, 'packet')}, of which "
        f"{retries / packets:.1%} were lost and sent again. They held the band for {air_s:.1f} s: "
        f"{signal_s:.1f} s of bursts, and the rest for grants, modulating and decoding."
    )
    bandwidth_hz = evidence.run.manifest.link.bandwidth_hz
    law = evidence.calibration.latency if evidence.calibration else None
    fitted = Link(bandwidth_hz, law) if law and law.uploads else None
    caption = "Each update's bytes over its time, retries included."
    if fitted:
        caption += " The fit was made before training, against the SNRs of the pilots."
    plots = [plot("goodput", lambda: draw_goodput(uploads, bandwidth_hz, fitted), caption)]
    return Section("The radio uplink", text=text, plots=plots)
