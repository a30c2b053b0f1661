# A fast client with no rare label claims that all its data has one. The cap is 2 / K.
experiment: fedraw-experiment.yaml
set:
  data.rare_clients: [c01, c02, c03, c04]
variants:
  honest: {}
  false claim: {data.misreport: {c30: [5]}}
  false claim with cap: {data.misreport: {c30: [5]}, strategy.cap: 0.2}
  honest with cap: {strategy.cap: 0.2}
seeds: [42, 123, 456]
