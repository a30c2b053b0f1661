import pytest

from pinchlab import InputError
from pinchlab._warnings.measuring import QueryMeasuresNothing
from pinchlab.controller.rig.checks import check_rig
from pinchlab.controller.rig.level_scale import level_kind
from tests.support import complete_rig

AT = "TCPIP::127.0.0.1::1::SOCKET"
VNA = {"driver": "pna", "address": AT}
METER = {"driver": "scpi", "address": AT, "unit": "dBm", "query": "READ?"}
EYE = {"driver": "eye", "unit": "dBm"}


def rig(*instruments, client=(), link=(), **keys):
    named = dict(zip("ab", instruments, strict=False))
    given = {
        "waveguide": {"length_m": 2},
        "link": {"bandwidth_hz": 1e6, **dict(link)},
        "moved_by": "hand",
        "instruments": named,
        "clients": [{"name": name, "instrument": name, **dict(client)} for name in named],
    }
    return complete_rig(given | keys, "rig.yaml")


@pytest.mark.parametrize(
    ("instrument", "client", "cause"),
    [
        (VNA | {"address": "TCPIP?*::INSTR"}, {}, "instruments.a.address: .*none is searched for"),
        (VNA | {"address": "127.0.0.1"}, {}, "not the VISA address"),
        ({"driver": "zna"}, {}, "needs address"),
        (VNA | {"unit": "dBm"}, {}, "unit applies only to the drivers scpi, eye"),
        (VNA | {"band_hz": [1e9, 2e9], "frequency_hz": 1e9}, {}, "not both"),
        (VNA | {"band_hz": [2e9, 1e9]}, {}, r"\[low, high\]"),
        (VNA | {"driver": "nanovna"}, {}, "give band_hz or frequency_hz"),
        (VNA, {"parameter": "S21';*RST"}, "should be an S-parameter"),
        (VNA | {"driver": "fieldfox"}, {"parameter": "S31"}, "a: a fieldfox measures S11"),
        (VNA, {"query": "READ?"}, "query is for the driver scpi"),
        (VNA, {"instrument": "vna"}, "names the instrument 'vna', but instruments has a"),
        (METER | {"unit": None}, {}, "needs unit"),
        (METER | {"query": None}, {}, "needs a query"),
        (METER | {"query": "READ?\n*RST"}, {}, "one line"),
        (METER | {"query": "READ?;READ?"}, {}, "exactly one question mark"),
        (METER | {"setup": ["*OPC?"]}, {}, "cannot be a query"),
        (EYE, {"parameter": "S21"}, "parameter is for a VNA"),
    ],
)
def test_a_wrong_key_is_named(instrument, client, cause):
    with pytest.raises(InputError, match=f"rig.yaml: .*{cause}"):
        rig(instrument, client=client)


def test_one_sweep_holds_one_kind_of_level():
    assert [level_kind(rig(each)) for each in (VNA, METER)] == ["relative", "dbm"]
    assert level_kind(rig(METER, link={"noise_figure_db": 5})) == "snr"
    assert level_kind(rig(VNA, link={"noise_figure_db": 5})) == "relative"
    assert level_kind(rig(VNA | {"noise_db": -60}, METER, link={"noise_db": -90})) == "snr"
    with pytest.raises(InputError, match="relative dB for a and levels in dBm for b"):
        level_kind(rig(VNA, METER))
    with pytest.raises(InputError, match="give each instrument its own noise_db"):
        rig(VNA, METER, link={"noise_db": -90})


def test_a_hand_takes_the_place_of_the_carriage():
    with pytest.raises(InputError, match="remove one"):
        rig(EYE, carriage={"port": "none"})
    assert "error" not in {each.level for each in check_rig(rig(EYE))}
    [fault] = [each for each in check_rig(rig(EYE, moved_by="carriage")) if each.level == "error"]
    assert "moved_by: hand" in fault.remedy


def test_likely_mistakes_are_noted():
    clients = [{"name": name, "instrument": "a"} for name in "xy"]
    stale, shared = rig(METER | {"query": "fetch?"}, clients=clients).instrument_warnings
    assert stale == QueryMeasuresNothing("fetch?")
    assert (shared.code, shared.clients, shared.question) == (
        "question_shared",
        ("x", "y"),
        "fetch?",
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"instruments": {"vna": {"address": AT}}}, "a mock rig brings its own"),
        ({"instruments": {"mine": EYE}}, "the mock's is named vna"),
        ({"clients": [{"name": "a", "instrument": "vna", "parameter": "S11"}]}, "cannot read a"),
        ({"physics": {"instrument": "pna"}}, "at most 8 of the 12 clients"),
    ],
)
def test_a_mock_rig_reads_only_its_own_instrument(keys, cause):
    with pytest.raises(InputError, match=cause):
        complete_rig({"mock": True, "physics": {"instrument": "pna", "clients": 2}} | keys, "rig")
