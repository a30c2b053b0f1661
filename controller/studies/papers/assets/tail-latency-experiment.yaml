# Section V of the tail-latency paper, with an MLP in place of its CNN.
rig: tail-latency-weak-rig.yaml
uplink: virtual
rounds: 100
evaluate_every: 5
target_accuracy: 0.7
strategy: {name: fedavg, sample_size: 10, averaging: data_size}
data: {partition: dirichlet, alpha: 0.3, samples_per_client: 200}
model: {name: mlp}
local: {epochs: 2, batch_size: 32, learning_rate: 0.01, compute_s: [0.05, 0.15]}
optimizer: {coverage: 0}
adapt: {every: 0}
