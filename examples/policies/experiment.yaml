# Twelve clients on one narrow band of the mock rig.
format_version: 2
rig:
  mock: true
  physics: {bandwidth_hz: 80.0e+3}
  link: {access: shared}
uplink: virtual
rounds: 20
target_accuracy: 0.7
strategy: {sample_size: 4}
local: {batch_size: 32, learning_rate: 0.05, compute_s: [0.05, 0.15]}
policy: {name: "policies.py:RoundRobin", options: {clients: 4}}
