mock: true
physics: {clients: 2, seed: 2, length_m: 2}
