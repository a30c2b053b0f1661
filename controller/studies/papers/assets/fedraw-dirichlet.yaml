# No label is rare. At an alpha of 10 every client holds every label, as in the paper's split;
# at 0.5 most clients lack some.
experiment: fedraw-experiment.yaml
set: {data.partition: dirichlet}
variants:
  FedFa: {strategy.name: fedfa}
  FedRAW: {strategy.name: fedraw}
grid:
  data.alpha: [0.5, 10]
seeds: [42, 123, 456]
