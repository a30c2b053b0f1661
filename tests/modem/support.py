from pinchlab.drivers.modem.receive import Receiver


def packets_for(scheme, rng, count=None):
    """Full packets, and by default a full burst of them."""
    return [rng.bytes(scheme.packet_bytes) for _ in range(count or scheme.most_packets)]


def receive(*pieces):
    receiver = Receiver()
    return [burst for piece in pieces for burst in receiver.feed(piece)] + receiver.flush()


def packets_in(*pieces):
    return [burst.packets for burst in receive(*pieces)]
