# pinchlab run examples/own_model/experiment.yaml
rig:
  mock: true
  physics: {seed: 1}

rounds: 15

data:
  loader: modulations.py:load
  options: {snr_db: 15}
  partition: iid

model:
  name: modulations.py:Classifier
  options: {width: 32}

strategy:
  name: fedavg          # or your own: median.py:Median
  sample_size: 5
