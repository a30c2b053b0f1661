"""The launcher of local clients whose updates cross the mock's radios."""

from pinchlab.drivers.uplink.settings import TransmitterSettings
from pinchlab.drivers.uplink.transmitter import UplinkTransmitter
from pinchlab.fl_runtime.network.local_process import main

if __name__ == "__main__":
    main(lambda keys: UplinkTransmitter(TransmitterSettings(**keys)))
