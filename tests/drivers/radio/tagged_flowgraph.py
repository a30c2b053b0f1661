"""Run by the system's Python: a tone whose level follows standard input, with every kind of tag."""

import sys

import pmt
from gnuradio import analog, blocks, gr, zeromq

RATE = 250e3
values = [
    pmt.PMT_T,
    pmt.PMT_F,
    pmt.PMT_NIL,
    pmt.intern("text"),
    pmt.from_long(7),
    pmt.from_long(2**40),
    pmt.from_uint64(7),
    pmt.from_double(0.5),
    pmt.from_complex(1j),
    pmt.cons(pmt.from_long(1), pmt.PMT_T),
    pmt.make_tuple(pmt.from_uint64(1), pmt.from_double(0.25)),
    pmt.make_vector(3, pmt.from_long(1)),
    pmt.to_pmt({"a": 1, "b": {"c": "d"}}),
    *(
        getattr(pmt, f"init_{item}vector")(3, [1, 2, 3])
        for item in [
            "u8",
            "s8",
            "u16",
            "s16",
            "u32",
            "s32",
            "u64",
            "s64",
            "f32",
            "f64",
            "c32",
            "c64",
        ]
    ),
]
tags = [
    gr.tag_utils.python_to_tag((offset, pmt.intern("key"), value, pmt.intern("test")))
    for offset, value in enumerate(values)
]

graph = gr.top_block()
level, total = blocks.multiply_const_cc(0.1), blocks.add_cc()
tone = analog.sig_source_c(RATE, analog.GR_COS_WAVE, -60e3, 1.0)
graph.connect(tone, level, (total, 0))
graph.connect(analog.noise_source_c(analog.GR_GAUSSIAN, 0.01, 1), (total, 1))
graph.connect(blocks.vector_source_c([0j] * 4000, True, 1, tags), (total, 2))
# After the levels, so that the flowgraph's buffers are always full of old samples.
throttle = blocks.throttle(gr.sizeof_gr_complex, RATE)
graph.connect(total, throttle)
for pass_tags, key in [(False, ""), (True, "cli1")]:
    sink = zeromq.pub_sink(gr.sizeof_gr_complex, 1, "tcp://127.0.0.1:*", 100, pass_tags, -1, key)
    graph.connect(throttle, sink)
    print(sink.last_endpoint(), flush=True)
graph.start()
for line in sys.stdin:
    level.set_k(float(line))
    print("set", flush=True)
graph.stop()
graph.wait()
