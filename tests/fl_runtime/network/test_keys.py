import numpy as np
import pytest
import zmq

from benchmarks._cuttable_link import CuttableLink
from pinchlab._errors import InputError
from pinchlab._settings import validate
from pinchlab._sockets import ConnectKeys, ListenKeys, create_keys
from pinchlab.fl_runtime.network.settings import ServerSettings
from pinchlab.fl_runtime.transport import Arrival, Joined
from tests.fl_runtime.network.support import WEIGHTS, AddOne, Peer, clients, expect, order, serve


@pytest.fixture
def keys(tmp_path):
    server_public, server_secret = create_keys(tmp_path, "server")
    friend_public, friend_secret = create_keys(tmp_path, "friend")
    _, stranger_secret = create_keys(tmp_path, "stranger")
    return {
        "server": ListenKeys(secret_key=server_secret, allowed_keys=(friend_public,)),
        "friend": ConnectKeys(secret_key=friend_secret, server_key=server_public),
        "stranger": ConnectKeys(secret_key=stranger_secret, server_key=server_public),
    }


@pytest.mark.parametrize("who", ["friend", "local", "unencrypted"])
def test_allowed_and_local_clients_train_and_only_keys_hide_the_weights(keys, who):
    encrypted = who != "unencrypted"
    with (
        serve(keys=keys["server"] if encrypted else ListenKeys()) as server,
        CuttableLink(server.address) as link,
        clients(link.address, {"a": AddOne()}, keys=keys.get(who, server.local_keys)),
    ):
        expect(server, Joined)
        server.send(order("a", 1))
        assert np.array_equal(expect(server, Arrival).result.weights, WEIGHTS + 1)
        assert ((WEIGHTS + 1)[:8].tobytes() in link.upstream) != encrypted
    assert not encrypted or not server.local_keys.secret_key.exists()


@pytest.mark.parametrize("who", ["stranger", "nobody"])
def test_a_client_with_an_unknown_key_or_none_gets_nothing(keys, who):
    with (
        serve(keys=keys["server"], share={"seed": 1}) as server,
        Peer(server.address, keys.get(who)) as stranger,
        Peer(server.address, keys["friend"]) as friend,
    ):
        # ZeroMQ stops accepting messages for a connection once its handshake has failed.
        if stranger.control.poll(0, zmq.POLLOUT):
            stranger.control.send(b'{"kind": "ask"}', zmq.DONTWAIT)
        friend.join(server, "a")
        assert not stranger.control.poll(500)
        assert server.receive(server.clock.now_s()) is None


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "192.0.2.1", "[::]"])
def test_other_hosts_are_never_listened_to_without_keys_or_an_opt_out(host, keys):
    given = {"bind": f"tcp://{host}:5555"}
    with pytest.raises(InputError, match="can be reached from other hosts"):
        validate(given, ServerSettings, "experiment.yaml")
    for allowed in (keys["server"], {"allow_unencrypted": True}):
        assert validate(given | {"keys": allowed}, ServerSettings, "").bind == given["bind"]


def test_remote_clients_are_not_started_here():
    names = ["a", "b", "c"]
    assert ServerSettings().local_clients(names) == names
    assert ServerSettings(remote_clients=["b"]).local_clients(names) == ["a", "c"]
    assert ServerSettings(remote_clients="all").local_clients(names) == []
    with pytest.raises(InputError, match="no client named 'z'"):
        ServerSettings(remote_clients=["z"]).local_clients(names)


def test_a_folder_with_no_allowed_key_is_an_error(keys, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=r"names no \.key file"):
        serve(keys=keys["server"].model_copy(update={"allowed_keys": (empty,)}))
