# Rare labels that look alike: pullover and coat, for the paper's cat and dog.
experiment: fedraw-experiment.yaml
set:
  data.rare_labels: [2, 4]
variants:
  FedFa: {strategy.name: fedfa}
  CA2FL: {strategy.name: ca2fl}
  FedRAW: {strategy.name: fedraw}
seeds: [42, 123, 456]
