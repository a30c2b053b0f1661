# How much slower the rare clients are. The comparison has 2.5. These three give FedFa about
# the buffer presence that the paper reports at its speed ratios of 2, 10 and 20.
experiment: fedraw-experiment.yaml
variants:
  FedFa: {strategy.name: fedfa}
  FedRAW: {strategy.name: fedraw}
grid:
  local.rare_slowdown: [1.3, 5.5, 11.3]
seeds: [42, 123, 456]
