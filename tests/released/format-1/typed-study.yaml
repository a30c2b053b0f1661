experiment: typed-experiment.yaml
seeds: 1
