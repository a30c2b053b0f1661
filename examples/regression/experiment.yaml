# pinchlab run examples/regression/experiment.yaml
rig:
  mock: true
  physics: {seed: 1}

uplink: virtual
rounds: 40

data:
  loader: locating.py:load
  task: regression
  alpha: 1.0            # each client has mostly seen some stretches of the room

local: {optimizer: adam, learning_rate: 0.005, steps: 20}

metrics:
  miss_m: locating.py:miss_m

target: {metric: miss_m, at_most: 0.35}
stop_at_target: true
