# Two rare labels (sandal and bag), each on two slow clients of thirty.
rig: fedraw-rig.yaml
uplink: virtual
placement: feed
sampling: uniform
# Synchronous and asynchronous rules get the same number of updates.
arrivals: 600
rounds: 60
strategy: {name: fedraw, sample_size: 10}
data: {partition: rare, rare_labels: [5, 8], rare_holders: 2, common_holders: 20}
model: {name: mlp}
local:
  steps: 5
  learning_rate: 0.1
  compute_s: [0.8, 1.2]
  rare_slowdown: 2.5
  timing: irregular
adapt: {every: 0}
