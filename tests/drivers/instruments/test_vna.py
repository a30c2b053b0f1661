"""scikit-rf's own drivers, against the mock's socket."""

import os
import pty
import struct
import time
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest
from skrf.vi.vna.rohde_schwarz import ZNA

from pinchlab import HardwareError, Interrupted
from pinchlab.mocks.instrument import MockInstrument
from pinchlab.mocks.physics import World
from pinchlab.mocks.scene import Scene
from pinchlab.mocks.settings import Fault, MockSettings
from tests.drivers.instruments.support import opened

PHYSICS = {"preset": "bench", "scatter_db": 0, "reflection_db": 8, "loss_db_per_m": 1.3}


@contextmanager
def mock_vna(model, clients=3):
    physics = MockSettings(instrument=model, clients=clients, **PHYSICS)
    bench = SimpleNamespace(x_m=0.2, scene=Scene(World(physics), print), asked=physics.questions)
    bench.truth = lambda ripple: bench.scene.world.snr_db(bench.x_m, ripple)[0] + physics.noise_db
    with closing(MockInstrument(bench.scene, lambda: bench.x_m)) as instrument:
        bench.address = instrument.address
        yield bench


def levels(vna):
    return [reading.snr_db for reading in vna.read().values()]


def test_the_mock_s_trace_is_a_wave_and_its_echo():
    world = World(MockSettings(instrument="pna", **PHYSICS))
    hertz, index = np.linspace(26e9, 30e9, 50), 299_792_458 / (2 * 28e9 * world.ripple_period_m)
    gamma = 1.3 / 8.685889638 + 2j * np.pi * hertz * index / 299_792_458
    ends = []
    for x_m in (0.3, 1.9):
        air_m = np.hypot(x_m - world.u_m[0], world.r_m[0])
        in_air = np.exp(-2j * np.pi * hertz * air_m / 299_792_458) / air_m * 28e9 / hertz
        guided = world.field(x_m, hertz)[:, 0] / in_air / 10 ** (world.snr_at_1m_db[0] / 20)
        ends += [*(guided / np.exp(-gamma * x_m) - 1) / np.exp(-2 * gamma * (2 - x_m))]
    assert ends == pytest.approx([ends[0]] * 100, abs=1e-6)
    assert 20 * np.log10(abs(ends[0])) == pytest.approx(-8)


@pytest.mark.parametrize(
    ("driver", "model", "clients"),
    [("fieldfox", "fieldfox", 1), ("pna", "pna", 3), ("zna", "zna", 3), ("zva", "zna", 2)],
)
def test_each_reading_is_a_fresh_sweep_of_each_client_s_port(driver, model, clients):
    with (
        mock_vna(model, clients) as bench,
        opened(bench.address, bench.asked, driver=driver, frequency_hz=28e9, points=3) as vna,
    ):
        for bench.x_m in (0.5, 1.7013):
            assert levels(vna) == pytest.approx(bench.truth(ripple=True), abs=1e-3)


def test_the_band_s_mean_power_has_no_ripple():
    with mock_vna("zna") as bench, opened(bench.address, bench.asked, driver="zna") as vna:
        swing = []
        for x_m in 1 + np.arange(4) * bench.scene.world.ripple_period_m / 4:
            bench.x_m = x_m
            # The echo adds its power: 8 dB down, and 1.3 dB/m over 2 m there and back.
            echo_db = 10 * np.log10(1 + 10 ** (-(8 + 2.6) / 10))
            assert levels(vna) == pytest.approx(bench.truth(ripple=False) + echo_db, abs=0.06)
            swing.append((bench.truth(ripple=True) - bench.truth(ripple=False))[0])
        assert np.ptp(swing) > 3


def test_the_analyser_is_handed_back_as_it_was_found():
    with mock_vna("zna") as bench:
        with opened(
            bench.address, bench.asked, driver="zna", band_hz=(27e9, 28e9), points=11
        ) as it:
            assert it.describe()["it"]["band_hz"] == [27e9, 28e9]
        with pytest.raises(HardwareError, match=r"sweeps .*4.2e\+10 Hz when asked .* range"):
            opened(bench.address, bench.asked, driver="zna", band_hz=(30e9, 60e9)).__enter__()
        after = ZNA(bench.address)
        # The analyser may still be working through the last commands of the closed connection.
        deadline = time.monotonic() + 30
        while (after.freq_start, after.npoints, after.sweep_mode.value) != (26.6e9, 401, "1"):
            assert time.monotonic() < deadline
        after.freq_start = after.freq_stop - 1000
        assert after.freq_start == after.freq_stop - 1000
        with pytest.raises(HardwareError, match="no band to average"):
            opened(bench.address, bench.asked, driver="zna").__enter__()


def test_ctrl_c_in_a_short_sweep_still_restores_its_settings(monkeypatch):
    # However busy the host is, the sweep counts as short.
    monkeypatch.setattr("pinchlab.drivers.instruments.live._GRACE_S", 60)
    with mock_vna("zna") as bench:
        with opened(bench.address, bench.asked, driver="zna", frequency_hz=28e9) as vna:
            cancel = Event()
            monkeypatch.setattr(
                bench.scene, "loss_db", lambda: cancel.set() or time.sleep(0.2) or 0
            )
            with pytest.raises(Interrupted):
                for _ in range(2):
                    vna.read(cancel)
        after = ZNA(bench.address)
        assert (after.freq_start, after.sweep_mode.value) == (26.6e9, "1")


def test_a_band_changed_between_readings_is_refused():
    with mock_vna("zna") as bench, opened(bench.address, bench.asked, driver="zna") as vna:
        vna.read()
        panel = ZNA(bench.address)
        panel.freq_start = 27e9
        assert panel.freq_start == 27e9
        with pytest.raises(HardwareError, match=r"band was changed from 26.*to 27"):
            vna.read()


def test_a_port_that_it_lacks():
    with mock_vna("pna") as bench, pytest.raises(HardwareError, match=r"setting up S51.*Illegal"):
        opened(bench.address, {"a": "S51"}, driver="pna").__enter__()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("-1.#IND,@@", "makes no sense"),
        ("0.1,0.1", "1 points, not the sweep's 2"),
        ("0.1,0,9.91e37,0", "not measurements"),
        ("0.1,0,nan,0", "not measurements"),
        ("0,0,0,0", "is empty"),
    ],
)
def test_a_trace_of_nonsense_is_refused_and_the_next_is_sound(answer, cause):
    with (
        mock_vna("fieldfox", 1) as bench,
        opened(bench.address, bench.asked, driver="fieldfox", frequency_hz=28e9, points=2) as vna,
    ):
        bench.scene.inject(Fault(kind="confused_instrument", answer=answer))
        with pytest.raises(HardwareError, match=cause):
            vna.read()
        bench.scene.clear()
        assert levels(vna) == pytest.approx(bench.truth(ripple=True), abs=1e-3)


def test_a_constructor_that_gets_no_answer_times_out():
    with mock_vna("pna") as bench, pytest.raises(HardwareError, match=r"no answer within 0\.2 s"):
        bench.scene.inject(Fault(kind="hung_instrument"))
        opened(bench.address, bench.asked, driver="pna", timeout_s=0.2).__enter__()


def test_a_nanovna_on_a_serial_port():
    ours, theirs = pty.openpty()
    registers = {}

    def firmware():
        take = os.fdopen(ours, "rb", closefd=False).read
        with suppress(OSError):
            while code := take(1)[0:1]:
                if code == b"\x10":
                    take(1), os.write(ours, b"\x02")
                elif code == b"\x18":
                    for point in range(take(2)[1]):
                        waves = 1000, 0, 500, 0, 0, 10 * (1 + point % 2)
                        os.write(ours, struct.pack("<6iH6x", *waves, point))
                elif code != b"\x00":
                    register = take(1)[0]
                    registers[register] = int.from_bytes(take(2 ** (code[0] - 0x20)), "little")

    Thread(target=firmware, daemon=True).start()
    address, keys = f"ASRL{os.ttyname(theirs)}::INSTR", {"band_hz": (2e9, 2.3e9), "points": 4}
    with opened(address, {"a": "S21", "b": "S11"}, driver="nanovna", **keys) as vna:
        assert levels(vna) == pytest.approx(10 * np.log10([(1e-4 + 4e-4) / 2, 0.25]))
        assert [registers[at] for at in (0x00, 0x10, 0x20)] == [2e9, 1e8, 4]
    os.close(theirs)
