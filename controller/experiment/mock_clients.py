"""The launcher of local clients whose updates cross the mock's radios."""

from pinchlab.drivers.uplink.settings import TransmitterSettings
from pinchlab.drivers.uplink.transmitter import Transmitter
from pinchlab.fl_runtime.network.local_process import main

if __name__ == "__main__":
    main(lambda keys: Transmitter(TransmitterSettings(**keys)))
