"""A transmitter plug-in that writes its samples to a file."""

import numpy as np


class FileSink:
    def __init__(self, sample_rate_hz, carrier_hz, gain_db, path):
        self.file = open(path, "wb")

    def send(self, pieces):
        for piece in pieces:
            self.file.write(np.asarray(piece, np.complex64).tobytes())
        return 0

    def close(self):
        self.file.close()
