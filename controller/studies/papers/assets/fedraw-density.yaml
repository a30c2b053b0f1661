# How many clients hold each rare label. The comparison has 2.
experiment: fedraw-experiment.yaml
variants:
  FedFa: {strategy.name: fedfa}
  FedRAW: {strategy.name: fedraw}
grid:
  data.rare_holders: [1, 7, 10]
seeds: [42, 123, 456]
