# Figure 7 of the tail-latency paper, on weak links.
experiment: tail-latency-experiment.yaml
set:
  rig: tail-latency-weak-rig.yaml
  # Just enough for the slowest device in the farthest corner, with the antenna at the centre.
  strategy.deadline_s: 2.1
variants:
  feed: {placement: feed, sampling: uniform}
  feed without deadline: {placement: feed, sampling: uniform, strategy.deadline_s: null}
  centre: {placement: centre, sampling: uniform}
  joint: {placement: optimal, sampling: optimal}
grid:
  data.samples_per_client: [100, 200]
seeds: 3
