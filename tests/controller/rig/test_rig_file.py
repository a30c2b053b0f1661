import json

import numpy as np
import pytest

from pinchlab._errors import InputError
from pinchlab.calibration.channel.fit import fit_channel
from pinchlab.calibration.sweep import Reading, Sweep
from pinchlab.controller.rig.opening import open_rig
from pinchlab.controller.settings.rig import load_rig
from tests.support import ROOT, complete_rig

ASSETS = ROOT / "controller" / "settings" / "assets"
GUIDE = "waveguide: {length_m: 2}\nlink: {bandwidth_hz: 1e6}\n"
RADIO = GUIDE + "radios: {f: {source: 'tcp://127.0.0.1:5555', sample_rate_hz: 1e6}}\n"
TYPED = {"name": "typed", "u_m": 1, "r_m": 1, "snr_at_1m_db": 10, "loss_db_per_m": 2}


def load(tmp_path, text):
    (tmp_path / "rig.yaml").write_text(text)
    return load_rig(tmp_path / "rig.yaml")


@pytest.mark.parametrize("name", ["rig.yaml", "real-rig.yaml"])
def test_the_shipped_files_load_and_survive_a_round_trip(name, tmp_path):
    rig = load_rig(ASSETS / name)
    dumped = json.loads(rig.model_dump_json())
    assert complete_rig(dumped, "run.json", tmp_path).model_dump() == rig.model_dump()
    assert rig.mock == (name == "rig.yaml")


def test_a_mock_rig_file_gives_nothing_of_the_seed_away(mock_settings):
    first, second = (mock_settings(seed=seed).model_dump(exclude={"physics"}) for seed in (1, 2))
    assert first == second


def test_a_mock_follows_the_rig_files_own_keys(tmp_path):
    rig = load(
        tmp_path, "mock: true\nwaveguide: {length_m: 4}\ncarriage: {no_parking_m: [[1, 2]]}\n"
    )
    opened = open_rig(rig, simulated=True)
    assert opened.allowed == ((0, 1), (2, 4))
    assert 3.6 < opened.mock.world.u_m.max() < 4


def test_someone_elses_mock_is_only_a_label(tmp_path):
    clients = "clients: [{name: a, radio: f, tone_hz: 1e5}]"
    rig = load(tmp_path, f"mock: true\ncarriage: {{port: {tmp_path}/tty}}\n{RADIO}{clients}")
    assert rig.mock and rig.physics is None
    with pytest.raises(InputError, match="can be simulated"):
        open_rig(rig, simulated=True)


@pytest.mark.slow
@pytest.mark.parametrize("simulated", [False, True])
def test_twenty_clients_share_three_radios_beside_a_curve_and_a_geometry(
    mock_settings, tmp_path, simulated
):
    x_m = np.linspace(0, 2, 9)
    snr_db = 13 - 10 * np.log10((x_m - 0.5) ** 2 + 1)
    sweep = Sweep.of(Reading(x, "old", level, 1e6) for x, level in zip(x_m, snr_db, strict=True))
    fit_channel(sweep, model="friis").save(tmp_path / "calibration.json")
    clients = [{"name": f"n{i}", "radio": f"sdr{i % 3 + 1}", "tone_hz": 1e5} for i in range(20)]
    saved = {"name": "saved", "curve": str(tmp_path / "calibration.json"), "curve_client": "old"}
    settings = mock_settings({"clients": [*clients, saved, TYPED]}, preset="bench", scatter_db=0)
    with open_rig(settings, simulated=simulated) as rig:
        rig.home()
        rig.move_to(0.5)
        rig.mock.inject("blockage", clients=["n4"], db=5)
        heard = {name: reading.snr_db - 3.01 for name, reading in rig.read_snr().items()}
        truth = rig.mock.true_snr_db()
        assert truth.pop("saved") == pytest.approx(13 - 3.01, abs=0.01)
        assert truth.pop("typed") == pytest.approx(10 - 1 - 0.969, abs=0.01)
        assert heard == pytest.approx(truth, abs=0.3)
        assert truth["n19"] == pytest.approx(rig.mock.world.snr_db(0.5)[0, 1] - 5, abs=0.1)
        assert rig.mock.upload_s("n1", 10**6) == rig.mock.upload_s("n19", 10**6)
        with pytest.raises(InputError, match="typed has no radio link"):
            rig.mock.inject("blockage", clients=["typed"])
    with pytest.raises(InputError, match="no client 'saved'; set saved's curve_client to one of"):
        open_rig(mock_settings({"clients": [saved | {"curve_client": None}]}), simulated=True)


def test_a_rig_with_no_devices_opens_for_offline_work(tmp_path):
    with open_rig(load(tmp_path, f"{GUIDE}clients: [{json.dumps(TYPED)}]")) as rig:
        rig.home()
        assert (rig.move_to(1.5), rig.read_snr(), rig.mock) == (1.5, {}, None)
        with pytest.raises(InputError, match="outside"):
            rig.move_to(2.1)


def test_radios_without_a_carriage_would_measure_nothing_true(tmp_path):
    with pytest.raises(InputError, match="no `carriage:`"):
        open_rig(load(tmp_path, RADIO + "clients: [{name: a, radio: f, tone_hz: 1e5}]"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GUIDE + "clients:\n- {name: a}", "line 4: clients.0: a has no link"),
        (GUIDE + "clients: [{name: a, u_m: 0}]", "also needs r_m"),
        (GUIDE + "clients: [{name: a, curve: c, u_m: 0}]", "mixes the keys of curve and geometry"),
        (GUIDE + "clients: [{name: a, curve: c}, {name: a, curve: c}]", "'a' appears twice"),
        (GUIDE + "clients: []", "line 3: clients"),
        (RADIO + "clients: [{name: a, radio: g, tone_hz: 1}]", "'g', but radios has f"),
        (RADIO + "clients: [{name: a, radio: f, tone_hz: 28e9}]", "within 500000 Hz of 0"),
        ("physics: {}", "says `mock: true`"),
        ("mock: yes", "mock: write true or false"),
        ("mock: true\nphysics: gone.yaml", "gone.yaml: No such file"),
        ("mock: true\nphysics:\n  sead: 1", "line 3: physics.sead: unknown key; did you mean seed"),
        ("mock: true\nphysics: {}\ncarriage: {port: ./tty}", "brings its own carriage port"),
        ("mock: true\nphysics: {length_m: 3}\nwaveguide: {length_m: 2}", "physics has 3"),
        ("mock: true\nclients: [{name: a, radio: feed, tone_hz: 1}]", "hears tones at -345000"),
        ("mock: true\ncarriage: {limits_m: [20, 30]}", "no part of the"),
        ("mock: true\nradios: 3", "line 2: radios"),
    ],
)
def test_a_bad_rig_file_is_refused_with_the_place_and_the_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, text)
