#!/usr/bin/python3
"""Send one pilot tone. Run it with the Python that GNU Radio was installed for (3.9 or later).

transmitter.py --tone-hz 125e3 --device driver=hackrf --carrier-hz 2.45e9 --gain-db 10
transmitter.py --tone-hz 125e3 --simulate 5554      # no hardware: feeds receiver.py
"""

import argparse
import contextlib
import math
import signal
import time

from gnuradio import analog, blocks, gr, soapy, zeromq

LOWEST_RATE_HZ = {"driver=hackrf": 8e6}
"""A HackRF's converter is not specified under this rate, and its filter would let images out."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Send one pilot tone.")
    output = parser.add_mutually_exclusive_group(required=True)
    output.add_argument("--device", help="a SoapySDR device, such as driver=hackrf")
    output.add_argument("--simulate", type=int, metavar="PORT", help="send to receiver.py instead")
    parser.add_argument("--tone-hz", type=float, required=True, help="counted from the carrier")
    parser.add_argument("--sample-rate-hz", type=float, default=1e6)
    parser.add_argument("--level-dbfs", type=float, default=-10.0)
    parser.add_argument("--carrier-hz", type=float, help="one that you are allowed to send on")
    parser.add_argument("--gain-db", type=float, default=0.0, help="full power is 89 on a Pluto")
    arguments = parser.parse_args()
    if arguments.device is not None and not (
        arguments.device.startswith("driver=") and arguments.carrier_hz
    ):
        parser.error("--device must start with driver=NAME, and needs --carrier-hz")
    if not abs(arguments.tone_hz) < arguments.sample_rate_hz / 2:
        parser.error("--tone-hz must be within half the sample rate")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    rate = arguments.sample_rate_hz
    if arguments.device:
        rate *= math.ceil(LOWEST_RATE_HZ.get(arguments.device.split(",")[0], rate) / rate)
    graph = gr.top_block("pilot transmitter")
    amplitude = 10 ** (arguments.level_dbfs / 20)
    tone = analog.sig_source_c(rate, analog.GR_COS_WAVE, arguments.tone_hz, amplitude)
    if arguments.device:
        sink = soapy.sink(arguments.device, "fc32", 1, "", "", [""], [""])
        sink.set_sample_rate(0, rate)
        sink.set_frequency(0, arguments.carrier_hz)
        sink.set_gain(0, arguments.gain_db)
        graph.connect(tone, sink)
        where = arguments.device
    else:
        address = f"tcp://127.0.0.1:{arguments.simulate or '*'}"
        sink = zeromq.push_sink(gr.sizeof_gr_complex, 1, address)
        graph.connect(tone, blocks.throttle(gr.sizeof_gr_complex, rate), sink)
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
