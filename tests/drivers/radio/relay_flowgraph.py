"""Run by the system's Python: ADDRESS passes the samples published there through a flowgraph."""

import sys

from gnuradio import blocks, gr, zeromq

graph = gr.top_block()
source = zeromq.sub_source(gr.sizeof_gr_complex, 1, sys.argv[1], 100, False)
sink = zeromq.pub_sink(gr.sizeof_gr_complex, 1, "tcp://127.0.0.1:*", 100, True)
graph.connect(source, blocks.multiply_const_cc(0.5), blocks.rotator_cc(0.01), sink)
print(sink.last_endpoint(), flush=True)
graph.run()
