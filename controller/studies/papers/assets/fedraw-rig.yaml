# Thirty clients with equal, fast links, so that compute time alone decides who arrives when.
waveguide: {length_m: 1}
link: {bandwidth_hz: 100.0e+6}
clients:
  - {name: c01, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c02, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c03, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c04, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c05, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c06, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c07, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c08, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c09, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c10, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c11, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c12, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c13, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c14, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c15, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c16, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c17, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c18, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c19, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c20, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c21, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c22, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c23, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c24, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c25, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c26, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c27, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c28, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c29, u_m: 0, r_m: 1, snr_at_1m_db: 50}
  - {name: c30, u_m: 0, r_m: 1, snr_at_1m_db: 50}
