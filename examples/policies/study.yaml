# Run this with `pinchlab study study.yaml`.
format_version: 2
experiment: experiment.yaml
variants:               # each is paired, seed by seed, with the first
  plan: {policy: plan}
  follow: {policy: plan, placement: follow}
  best_channel: {policy: {name: "policies.py:BestChannel", options: {clients: 4}}}
  round_robin: {}
seeds: 3
