# Run this with `pinchlab study study.yaml`, or add --dry-run to check it and total the hours.
format_version: 2
experiment: experiment.yaml
set:                    # changes to the experiment, for every cell
  uplink: virtual       # remove this line to run on the rig, one cell at a time
  rounds: 20

variants:               # each is paired, seed by seed, with the first
  centre: {placement: centre, sampling: uniform}
  feed: {placement: feed, sampling: uniform}
  optimal: {}

# grid:                 # every variant at every combination of these
#   strategy.sample_size: [5, 10]

seeds: 3                # a count, or a list

# For a night on the rig:
# stop_at: "07:30"
# rehome: 2             # how often it may home again and go on after a hardware fault
