rig:
  mock: true
  physics: {clients: 3, seed: 2}
uplink: virtual
rounds: 12
arrivals: 12
evaluate_every: 3
strategy: {sample_size: 2}
model: {hidden: [1]}
