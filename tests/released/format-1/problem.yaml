waveguide: {length_m: 10, loss_db_per_m: 0.5, allowed_m: [[0.5, 9.5]], keep_out_m: [[4, 5]]}
link: {bandwidth_hz: 10.0e+6, efficiency: 0.6, overhead_s: 0.02, carrier_hz: 28.0e+9, power_dbm: -20}
sample_size: 5
convergence: {omega: 1.0, nu: 0.04}
clients:
  - {name: a, u_m: 2.0, r_m: 1.5, snr_at_1m_db: 20, upload_bits: 1.6e+7, compute_s: 0.1, c: 0.002}
  - {name: b, u_m: 4.0, r_m: 1.5, power_dbm: -25, compute_s: 0.3, c: 0.004}
  - {name: c, u_m: 9.5, r_m: 2.5, c: 0.002}
