"""The rule for binding. Nothing here binds or connects off loopback."""

import asyncio
from contextlib import closing

import pytest
import zmq
from pydantic import ValidationError

from pinchlab._errors import InputError, RunError
from pinchlab._sockets import (
    ConnectKeys,
    ListenKeys,
    SocketBinder,
    check_may_bind,
    connect,
    create_keys,
    split_address,
)


@pytest.fixture
def sockets():
    context = zmq.Context()
    context.linger = 0
    yield context
    context.destroy(linger=0)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.8.8", "localhost", "[::1]"])
def test_loopback_needs_no_keys(host):
    assert check_may_bind(f"tcp://{host}:5560", ListenKeys()) is None


@pytest.mark.parametrize(
    "host", ["*", "0.0.0.0", "[::]", "192.0.2.1", "eth0", "127.0.0.1.example", "localhost.example"]
)
def test_any_other_address_needs_keys_or_an_opt_out(host, tmp_path):
    address = f"tcp://{host}:5560"
    with pytest.raises(InputError, match="can be reached from other hosts"):
        check_may_bind(address, ListenKeys())
    check_may_bind(address, ListenKeys(allow_unencrypted=True))
    check_may_bind(address, ListenKeys(secret_key=tmp_path, allowed_keys=[tmp_path]))


def test_a_listener_refuses_before_it_touches_the_socket(sockets):
    with pytest.raises(InputError, match="other hosts"):
        SocketBinder(sockets, ListenKeys()).bind(None, "tcp://*:5560")


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1:1", "ipc://a", "tcp://a", "tcp://a:65536", "tcp://a:1;b:2", "tcp://a:1\n", ""],
)
def test_malformed_addresses(address):
    with pytest.raises(InputError, match="tcp://HOST:PORT"):
        split_address(address)


def test_a_secret_key_without_allowed_peers_is_refused(tmp_path, sockets):
    with pytest.raises(ValidationError, match="go together"):
        ListenKeys(secret_key=tmp_path)
    with pytest.raises(InputError, match="no peer could connect"):
        SocketBinder(sockets, ListenKeys(secret_key=tmp_path, allowed_keys=[tmp_path]))


def test_a_port_in_use_is_named(sockets):
    listener = SocketBinder(sockets, ListenKeys())
    with sockets.socket(zmq.PULL) as first, sockets.socket(zmq.PULL) as second:
        address = listener.bind(first, "tcp://localhost:*")
        with pytest.raises(RunError, match=f"cannot listen on {address}"):
            listener.bind(second, address)


def test_keys_are_private_and_never_overwritten(tmp_path):
    public, secret = create_keys(tmp_path, "host")
    content = secret.read_text()
    assert secret.stat().st_mode & 0o077 == 0
    assert "secret-key" in content and "secret-key" not in public.read_text()
    for name, words in [("host", "already holds"), ("../host", "use letters")]:
        with pytest.raises(InputError, match=words):
            create_keys(tmp_path, name)
    assert secret.read_text() == content


@pytest.mark.parametrize(
    "content", [b"", b"\xff\xfe", b'public-key = "short"', b'public-key = "' + b"~" * 40 + b'"']
)
def test_a_damaged_key_is_named(tmp_path, sockets, content):
    (tmp_path / "peer.key").write_bytes(content)
    with pytest.raises(InputError, match=r"peer\.key: not a key"):
        SocketBinder(sockets, ListenKeys(secret_key=tmp_path, allowed_keys=[tmp_path]))


def test_a_public_key_in_place_of_a_secret_one_is_named(tmp_path, sockets):
    public, _ = create_keys(tmp_path, "host")
    with sockets.socket(zmq.PUSH) as socket, pytest.raises(InputError, match="is a public key"):
        connect(socket, "tcp://127.0.0.1:1", ConnectKeys(secret_key=public, server_key=public))


def test_only_a_listed_peer_is_heard(tmp_path, sockets, monkeypatch):
    # As on Windows, an event loop cannot watch a socket.
    monkeypatch.setattr(asyncio.SelectorEventLoop, "add_reader", asyncio.BaseEventLoop.add_reader)
    host, stranger = create_keys(tmp_path, "host"), create_keys(tmp_path, "stranger")
    friend = create_keys(tmp_path / "peers", "friend")
    keys = ListenKeys(secret_key=host[1], allowed_keys=[tmp_path / "peers"])
    with closing(SocketBinder(sockets, keys)) as listener, sockets.socket(zmq.PULL) as inbox:
        address = listener.bind(inbox, "tcp://127.0.0.1:*")
        senders = {name: sockets.socket(zmq.PUSH) for name in (b"plain", b"stranger", b"friend")}
        for (name, sender), pair in zip(senders.items(), (None, stranger, friend), strict=True):
            connect(sender, address, pair and ConnectKeys(secret_key=pair[1], server_key=host[0]))
            sender.send(name)
        assert inbox.poll(60_000)
        assert inbox.recv() == b"friend"
        assert not inbox.poll(200)
