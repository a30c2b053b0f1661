experiment: small.yaml
set: {rounds: 3}
variants:
  centre: {placement: centre}
  optimal: {}
seeds: 1
