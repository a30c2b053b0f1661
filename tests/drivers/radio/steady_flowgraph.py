"""Run by the system's Python: ADDRESS PASS_TAGS LEVEL SAMPLES_PER_S publishes a tone in noise."""

import sys

from gnuradio import analog, blocks, gr, zeromq

address, pass_tags, level, pace = sys.argv[1:]
graph, total = gr.top_block(), blocks.add_cc()
graph.connect(analog.sig_source_c(1e6, analog.GR_COS_WAVE, 100e3, float(level)), (total, 0))
graph.connect(analog.noise_source_c(analog.GR_GAUSSIAN, 0.01, 1), (total, 1))
sink = zeromq.pub_sink(gr.sizeof_gr_complex, 1, address, 100, pass_tags == "True")
graph.connect(total, blocks.throttle(gr.sizeof_gr_complex, float(pace)), sink)
print(sink.last_endpoint(), flush=True)
graph.run()
