# Run this with `pinchlab run experiment.yaml`. Paths are relative to this file.
# Change any key for one run with --set, such as `--set strategy.name=fedraw`.
format_version: 2
rig: rig.yaml           # the mock rig; real-rig.yaml is an example for hardware
seed: 0

# radio: uploads cross pinchlab's modem, from an SDR at each client, and are timed
# native: they cross an IP link that you have built on your radios (or the mock's), and are timed
# paced: they cross the LAN, held to the rate that the measured SNR allows
# virtual: a simulated clock, as fast as training runs
uplink: auto            # native on the mock, paced on a real rig

placement: optimal      # or follow (the uploads), feed, centre, or a position in metres
sampling: optimal       # or uniform, data (q = p), or every client's q: {c01: 0.1, ...}
# policy: mine.py:Mine  # your own choice of clients and positions, in place of the plan's

strategy:
  name: fedavg          # rounds: fedavg, qfedavg; asynchronous: fedraw, fedfa, fedbuff, ca2fl
  sample_size: 10       # K: draws a round, or slots in the buffer

rounds: 30              # for synchronous strategies
arrivals: 500           # for asynchronous ones
target_accuracy: 0.7    # the report gives the time taken to reach it
# target: {metric: loss, at_most: 0.6}   # in its place, for any other metric

data:
  # path: my-data.npz   # NPZ, IDX or CIFAR-10 files; without it, the shipped Fashion-MNIST subset
  # task: regression    # for real-valued targets
  partition: dirichlet  # or rare, iid
  alpha: 0.3

model:
  name: mlp             # or cnn_mnist, cnn_cifar, or your own: my_model.py:make

local:
  optimizer: sgd        # or adam, adamw, or your own; lower the learning_rate for Adam
  batch_size: 32
  learning_rate: 0.05
  compute_s: [0.05, 0.15]   # emulated training times; null to time real devices

sweep:
  method: auto          # continuous wherever radios read the clients; or stops

calibration:
  # file: runs/first/calibration.json   # skip the sweep if a check agrees
  model: auto

optimizer:
  coverage: 0.3         # each client is drawn at least this share of its data's weight
  nu_over_omega: safe   # or pilot, to estimate it, or a number

# server:               # for clients on other hosts, started with `pinchlab client`
#   bind: tcp://127.0.0.1:5555
#   remote_clients: all
