# The buffer's size. The comparison has K = 10.
experiment: fedraw-experiment.yaml
variants:
  FedFa: {strategy.name: fedfa}
  FedRAW: {strategy.name: fedraw}
grid:
  strategy.sample_size: [3, 20]
seeds: [42, 123, 456]
