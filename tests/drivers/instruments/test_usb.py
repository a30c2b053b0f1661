"""The real pyvisa-py and PyUSB, over a stand-in for libusb."""

import pytest

from pinchlab import HardwareError
from pinchlab.mocks.scpi import Scpi
from tests.drivers.instruments.support import levels, mock_bench, opened
from tests.drivers.instruments.usb_stand_in import ADDRESS, UsbInstrument


def plugged_in(model, monkeypatch):
    bench = mock_bench(model, clients=1)
    return bench, UsbInstrument(Scpi(bench.scene, lambda: bench.x_m).answer, monkeypatch)


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("meter", {"driver": "scpi", "unit": "dBm"}),
        ("fieldfox", {"driver": "fieldfox", "frequency_hz": 28e9}),
        ("zna", {"driver": "zna", "frequency_hz": 28e9}),
        # This trace takes three transfers.
        ("pna", {"driver": "pna", "frequency_hz": 28e9, "points": 1601}),
    ],
)
def test_each_kind_is_read_past_an_answer_left_by_another_program(model, keys, monkeypatch):
    bench, device = plugged_in(model, monkeypatch)
    device.unread.append(b"-12.3\n")
    with opened(ADDRESS, bench.asked, **keys) as instrument:
        for bench.x_m in (0.5, 1.7013):
            assert levels(instrument) == pytest.approx(bench.truth(ripple=True), abs=1e-3)


def test_a_device_that_may_not_be_used_is_not_blamed_on_its_cable(monkeypatch):
    bench, device = plugged_in("meter", monkeypatch)
    device.denied = True
    with pytest.raises(HardwareError, match=r"cannot be opened .* udev rule") as raised:
        opened(ADDRESS, bench.asked, driver="scpi", unit="dBm").__enter__()
    assert "cable" not in str(raised.value)
