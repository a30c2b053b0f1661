# pinchlab run examples/fine_tuning/experiment.yaml
rig:
  mock: true
  physics: {seed: 1}

uplink: virtual
rounds: 20

data: {loader: network.py:load}
model: {name: network.py:with_new_head}

local: {optimizer: adam, learning_rate: 0.02}
codec: {name: quantize, bits: 8}
