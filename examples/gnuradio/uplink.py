#!/usr/bin/python3
"""Transmit whatever `pinchlab client --transmit` hands over. Run it with GNU Radio's Python.

    uplink.py --device driver=uhd --carrier-hz 2.45e9 --gain-db 10
    uplink.py --simulate 5554        # no hardware: feeds receiver.py

It takes samples from tcp://127.0.0.1:5556, and sends nothing while it is given nothing.
"""

import argparse
import collections
import contextlib
import math
import signal
import time

import numpy as np
from gnuradio import gr, soapy, zeromq
from gnuradio.filter import firdes, interp_fir_filter_ccf

HEAD_START_S = 0.05
LOWEST_RATE_HZ = {"driver=hackrf": 8e6}
"""A HackRF's converter is not specified under this rate, and its filter would let images out."""


class Keep(gr.sync_block):
    def __init__(self, queue):
        super().__init__("keep", [np.complex64], None)
        self.queue = queue

    def work(self, input_items, output_items):
        self.queue.append((time.monotonic() + HEAD_START_S, input_items[0].copy()))
        return len(input_items[0])


class Play(gr.sync_block):
    """Stands in for a radio: it keeps time, and gives silence between transmissions."""

    def __init__(self, queue, rate):
        super().__init__("play", None, [np.complex64])
        self.queue, self.rate, self.due, self.playing = queue, rate, 0.0, False

    def work(self, input_items, output_items):
        out, now = output_items[0], time.monotonic()
        self.playing = bool(self.queue) and (self.playing or self.queue[0][0] <= now)
        samples = np.zeros(min(len(out), 2048), np.complex64)
        if self.playing:
            ready, samples = self.queue.popleft()
            if len(samples) > len(out):
                self.queue.appendleft((ready, samples[len(out) :]))
        count = min(len(samples), len(out))
        out[:count] = samples[:count]
        self.due = max(self.due, now - HEAD_START_S) + count / self.rate
        time.sleep(max(self.due - now, 0))
        return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Transmit what pinchlab hands over.")
    output = parser.add_mutually_exclusive_group(required=True)
    output.add_argument("--device", help="a SoapySDR device, such as driver=uhd")
    output.add_argument("--simulate", type=int, metavar="PORT", help="send to receiver.py instead")
    parser.add_argument("--port", type=int, default=5556, help="that of pinchlab's --transmit")
    parser.add_argument("--sample-rate-hz", type=float, default=1e6)
    parser.add_argument("--carrier-hz", type=float, help="one that you are allowed to send on")
    parser.add_argument("--gain-db", type=float, help="full power is 89 on a Pluto")
    arguments = parser.parse_args()
    tuned = arguments.carrier_hz and arguments.gain_db is not None
    if arguments.device is not None and not (arguments.device.startswith("driver=") and tuned):
        parser.error("--device must start with driver=NAME, and needs --carrier-hz and --gain-db")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    rate = arguments.sample_rate_hz
    graph = gr.top_block("uplink transmitter")
    address = f"tcp://127.0.0.1:{arguments.port}"
    source = zeromq.pull_source(gr.sizeof_gr_complex, 1, address, 10, False, 16)
    if arguments.device:
        sink = soapy.sink(arguments.device, "fc32", 1, "", "", [""], [""])
        factor = math.ceil(LOWEST_RATE_HZ.get(arguments.device.split(",")[0], rate) / rate)
        sink.set_sample_rate(0, factor * rate)
        sink.set_frequency(0, arguments.carrier_hz)
        sink.set_gain(0, arguments.gain_db)
        if factor > 1:
            taps = firdes.low_pass(factor, factor * rate, rate / 2, rate / 10)
            # The filter can lift a peak over full scale, which a HackRF would wrap round.
            graph.connect(source, interp_fir_filter_ccf(factor, [0.7 * tap for tap in taps]), sink)
        else:
            graph.connect(source, sink)
        where = arguments.device
    else:
        address = f"tcp://127.0.0.1:{arguments.simulate or '*'}"
        sink = zeromq.push_sink(gr.sizeof_gr_complex, 1, address)
        queue = collections.deque()
        keep, play = Keep(queue), Play(queue, rate)
        graph.connect(source, keep)
        graph.connect(play, sink)
        where = sink.last_endpoint()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    graph.start()
    print(f"Sending to {where}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(0.2)
    graph.stop()
    graph.wait()


if __name__ == "__main__":
    main()
