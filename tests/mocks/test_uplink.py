"""A slow host can only add time, so these bound it from below. The benchmark measures accuracy."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from pinchlab._errors import InputError
from pinchlab.mocks.uplink import UplinkRelay


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener


@pytest.fixture
def link(server):
    """Gives the client's and the server's end of one relayed connection."""
    with ExitStack() as stack:

        def connect(rate_bps, overhead_s=0.0):
            uplink = UplinkRelay(server.getsockname(), {"a": rate_bps}, overhead_s)
            stack.callback(uplink.close)
            return [stack.enter_context(end) for end in ends(uplink.addresses["a"], server)]

        yield connect


def dial(address):
    return socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60)


def ends(address, server):
    near, far = dial(address), server.accept()[0]
    far.settimeout(60)
    return near, far


def carry(sender, receiver, data):
    began = time.monotonic()
    with ThreadPoolExecutor(1) as pool, receiver.makefile("rb") as stream:
        pool.submit(sender.sendall, data)
        assert stream.read(len(data)) == data
    return time.monotonic() - began


def test_an_upload_arrives_whole_and_no_sooner_than_the_link_allows(link):
    near, far = link(lambda: 160e6, overhead_s=0.05)
    assert carry(near, far, random.Random(1).randbytes(4_000_000)) >= 0.248


def test_the_way_back_is_free(link):
    near, far = link(lambda: 1.0, overhead_s=10)
    carry(far, near, random.Random(2).randbytes(4_000_000))


def test_the_overhead_takes_no_air_time_so_an_upload_pays_it_once(link):
    """All of a long upload goes on the air while its first byte is still on its way."""
    near, far = link(lambda: 1e10, overhead_s=3600)
    for _ in range(512):
        near.sendall(bytes(2**16))
    far.setblocking(False)
    with pytest.raises(BlockingIOError):
        far.recv(1)


def test_on_a_shared_band_each_upload_waits_for_the_others_and_their_overhead(server):
    rates = dict.fromkeys("abc", lambda: 8e6)
    with (
        closing(UplinkRelay(server.getsockname(), rates, 0.1, shared=True)) as uplink,
        ExitStack() as stack,
    ):
        pairs = [
            [*map(stack.enter_context, ends(address, server))]
            for address in uplink.addresses.values()
        ]
        began = time.monotonic()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda pair: carry(*pair, bytes(100_000)), pairs))
        assert time.monotonic() - began >= 0.598


def test_a_blocked_link_pushes_back_and_recovers_in_mid_upload(link):
    rate_bps = 1.0
    near, far = link(lambda: rate_bps)
    near.settimeout(0.3)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < 2**28:
            sent += near.send(bytes(2**20))
    assert sent < 2**25
    rate_bps = 1e9
    near.close()
    with far.makefile("rb") as stream:
        assert len(stream.read()) == sent


def test_a_client_learns_that_the_server_has_gone(link):
    near, far = link(lambda: 1e6)
    far.close()
    assert near.recv(1) == b""


@pytest.mark.mock_rig(preset="bench")
def test_the_mock_process_paces_to_the_truth_with_its_faults(mock_rig, server):
    address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    near, far = ends(mock_rig.open_uplink(address, ["c03"])["c03"], server)
    with closing(near), closing(far):
        clear_s = mock_rig.upload_s("c03", 160_000)
        mock_rig.inject("blockage", clients=["c03"], db=12)
        blocked_s = mock_rig.upload_s("c03", 160_000)
        assert blocked_s > 2 * clear_s
        assert carry(near, far, bytes(20_000)) >= blocked_s - 0.002
    with pytest.raises(InputError, match="no client 'z'"):
        mock_rig.open_uplink(address, ["z"])
