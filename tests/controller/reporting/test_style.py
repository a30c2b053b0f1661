import re
from xml.etree import ElementTree

import pytest

from pinchlab._errors import InputError
from pinchlab.controller.reporting.figures.labels import short_name
from pinchlab.controller.reporting.figures.style import (
    client_colours,
    inline_svg,
    new_figure,
    save_figure,
)
from tests.controller.reporting.runs import AWKWARD

NAMES = (*AWKWARD, 'a id="b', "url(#c)", "客户")


def awkward_figure():
    figure, axes = new_figure()
    axes.bar(NAMES, [10**power for power in range(len(NAMES))], log=True)
    return figure


@pytest.mark.slow
def test_names_stay_text_and_a_log_axis_stays_readable():
    root = ElementTree.fromstring(inline_svg(awkward_figure(), "one", '"<>'))
    texts = {node.text for node in root.iter("{http://www.w3.org/2000/svg}text")}
    assert texts >= {*NAMES, "100"}
    assert root.get("aria-label") == '"<>'


@pytest.mark.slow
def test_two_figures_share_no_id_and_every_reference_resolves():
    page = inline_svg(awkward_figure(), "one") + inline_svg(awkward_figure(), "two")
    tags = "".join(re.findall("<[^>]+>", page))
    ids = re.findall(r' id="([^"]+)"', tags)
    assert len(ids) == len(set(ids))
    assert set() < set(re.findall(r'(?:href="|url\()#([^")]+)', tags)) <= set(ids)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "start"), [("a.pdf", b"%PDF"), ("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml")]
)
def test_the_suffix_picks_the_format(tmp_path, name, start):
    save_figure(awkward_figure(), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.doc: .* \.pdf, \.png or \.svg"):
        save_figure(new_figure()[0], tmp_path / "a.doc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [0, 1, 9, 10, 100])
def test_each_client_has_a_colour_of_its_own(count):
    assert len(set(client_colours(count))) == count


def test_a_long_name_keeps_both_ends():
    assert short_name("raspberry-pi-on-bench-17", 12) == "raspbe…ch-17"
