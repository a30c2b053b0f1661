# FedRAW against the paper's baselines, and each of its two halves alone.
experiment: fedraw-experiment.yaml
variants:
  FedFa: {strategy.name: fedfa}
  FedAvg: {strategy.name: fedavg, strategy.averaging: data_size}
  q-FedAvg: {strategy.name: qfedavg}
  FedBuff: {strategy.name: fedbuff}
  CA2FL: {strategy.name: ca2fl}
  deduplication only: {strategy.name: fedraw, strategy.rarity: none}
  weighting only: {strategy.name: fedraw, strategy.deduplicate: false}
  FedRAW: {strategy.name: fedraw}
seeds: [42, 123, 456]
