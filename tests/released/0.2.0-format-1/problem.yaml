waveguide: {length_m: 10, loss_db_per_m: 0.5}
link: {bandwidth_hz: 10.0e+6, access: shared}
sample_size: 10
convergence: {omega: 1.0, nu: 0.4}
coverage: 0.3
clients:
  - {name: a, u_m: 2.0, r_m: 1.5, snr_at_1m_db: 20, upload_bits: 1.6e+7, compute_s: 0.1, c: 0.002}
  - {name: b, u_m: 4.0, r_m: 1.5, snr_at_1m_db: 20, upload_bits: 1.6e+7, compute_s: 0.1, c: 0.004}
  - {name: c, u_m: 9.5, r_m: 2.5, snr_at_1m_db: 14, upload_bits: 1.6e+7, compute_s: 0.1, c: 0.002}
