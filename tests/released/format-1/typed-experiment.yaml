rig:
  waveguide: {length_m: 4}
  link: {bandwidth_hz: 1.0e+6}
  clients:
    - {name: a, u_m: 1.0, r_m: 0.8, snr_at_1m_db: 12}
    - {name: b, u_m: 3.5, r_m: 1.2, snr_at_1m_db: 15, loss_db_per_m: 0.5}
uplink: virtual
rounds: 2
model: {hidden: [1]}
