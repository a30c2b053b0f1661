#!/usr/bin/python3
"""Publish a receiver's samples for pinchlab. Run it with the Python that has GNU Radio.

    receiver.py --device driver=rtlsdr --carrier-hz 868e6 --gain-db 20
    receiver.py --simulate 5554 --noise-dbfs -30        # no hardware: hears transmitter.py

It listens on loopback only. For a controller on another host, run `pinchlab radio serve` beside it.
"""

import argparse
import contextlib
import math
import signal
import time

from gnuradio import channels, gr, soapy, zeromq
from gnuradio.filter import fir_filter_ccf, firdes

LOWEST_RATE_HZ = {"driver=hackrf": 8e6}
"""A HackRF's converter is not specified under this rate, and its filter would let aliases in."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Publish a receiver's samples for pinchlab.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--device", help="a SoapySDR device, such as driver=rtlsdr")
    source.add_argument("--simulate", type=int, metavar="PORT", help="hear transmitter.py instead")
    parser.add_argument("--port", type=int, default=5555, help="0 picks a free one")
    parser.add_argument("--key", default="")
    parser.add_argument("--sample-rate-hz", type=float, default=1e6)
    parser.add_argument("--carrier-hz", type=float)
    parser.add_argument("--gain-db", type=float, default=0.0)
    parser.add_argument("--noise-dbfs", type=float, default=-30.0, help="with --simulate")
    parser.add_argument("--offset-hz", type=float, default=1e3, help="with --simulate")
    arguments = parser.parse_args()
    if arguments.device is not None and not (
        arguments.device.startswith("driver=") and arguments.carrier_hz
    ):
        parser.error("--device must start with driver=NAME, and needs --carrier-hz")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    rate = arguments.sample_rate_hz
    graph = gr.top_block("pilot receiver")
    # With pass_tags on, each message says where it is in the stream, so that drops are noticed.
    address = f"tcp://127.0.0.1:{arguments.port or '*'}"
    sink = zeromq.pub_sink(gr.sizeof_gr_complex, 1, address, 100, True, -1, arguments.key)
    if arguments.device:
        source = soapy.source(arguments.device, "fc32", 1, "", "", [""], [""])
        factor = math.ceil(LOWEST_RATE_HZ.get(arguments.device.split(",")[0], rate) / rate)
        source.set_sample_rate(0, factor * rate)
        source.set_frequency(0, arguments.carrier_hz)
        # Left alone, the analogue filter is wide open, or as the last program left it.
        spans = source.get_bandwidth_range(0)
        if wide_enough := [span for span in spans if span.maximum() >= 0.75 * rate]:
            narrowest = min(wide_enough, key=lambda span: span.minimum())
            source.set_bandwidth(0, min(max(rate, narrowest.minimum()), narrowest.maximum()))
        if source.has_gain_mode(0):
            source.set_gain_mode(0, False)  # Automatic gain would hide what the antenna does.
        source.set_gain(0, arguments.gain_db)
        if factor > 1:
            taps = firdes.low_pass(1, factor * rate, 0.51 * rate, rate / 10)
            graph.connect(source, fir_filter_ccf(factor, taps), sink)
        else:
            graph.connect(source, sink)
    else:
        source = zeromq.pull_source(
            gr.sizeof_gr_complex, 1, f"tcp://127.0.0.1:{arguments.simulate}"
        )
        air = channels.channel_model(
            noise_voltage=10 ** (arguments.noise_dbfs / 20),
            frequency_offset=arguments.offset_hz / rate,
            taps=[1.0],
        )
        graph.connect(source, air, sink)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    graph.start()
    print(f"Publishing at {sink.last_endpoint()}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(0.2)
    graph.stop()
    graph.wait()


if __name__ == "__main__":
    main()
