# pinchlab run examples/fedprox/experiment.yaml
rig:
  mock: true
  physics: {seed: 1}

uplink: virtual
rounds: 20

data: {alpha: 0.1}      # very uneven labels, under which clients drift apart

local:
  train: fedprox.py:train
  options: {mu: 0.1}
  steps: 20
