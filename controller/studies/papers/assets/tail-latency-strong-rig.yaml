# The paper's link budget at 28 GHz: 23 dBm sent, and noise of -174 dBm/Hz over 10 MHz.
# The places are one draw of u from 0 to 10 m and r from 1 to 3 m.
waveguide: {length_m: 10}
# Narrowed so that the MLP takes as long to upload as the paper's CNN does over 10 MHz.
link: {bandwidth_hz: 424140}
clients:
  - {name: c01, u_m: 0.03, r_m: 1.06, snr_at_1m_db: 65.6}
  - {name: c02, u_m: 0.17, r_m: 1.25, snr_at_1m_db: 65.6}
  - {name: c03, u_m: 0.34, r_m: 2.34, snr_at_1m_db: 65.6}
  - {name: c04, u_m: 0.41, r_m: 2.29, snr_at_1m_db: 65.6}
  - {name: c05, u_m: 1.76, r_m: 2.23, snr_at_1m_db: 65.6}
  - {name: c06, u_m: 2.70, r_m: 1.77, snr_at_1m_db: 65.6}
  - {name: c07, u_m: 3.00, r_m: 2.99, snr_at_1m_db: 65.6}
  - {name: c08, u_m: 4.23, r_m: 2.96, snr_at_1m_db: 65.6}
  - {name: c09, u_m: 5.41, r_m: 2.37, snr_at_1m_db: 65.6}
  - {name: c10, u_m: 5.44, r_m: 2.30, snr_at_1m_db: 65.6}
  - {name: c11, u_m: 6.07, r_m: 2.38, snr_at_1m_db: 65.6}
  - {name: c12, u_m: 6.37, r_m: 1.78, snr_at_1m_db: 65.6}
  - {name: c13, u_m: 7.29, r_m: 1.27, snr_at_1m_db: 65.6}
  - {name: c14, u_m: 7.30, r_m: 2.44, snr_at_1m_db: 65.6}
  - {name: c15, u_m: 8.13, r_m: 2.05, snr_at_1m_db: 65.6}
  - {name: c16, u_m: 8.16, r_m: 1.62, snr_at_1m_db: 65.6}
  - {name: c17, u_m: 8.57, r_m: 1.97, snr_at_1m_db: 65.6}
  - {name: c18, u_m: 8.63, r_m: 2.78, snr_at_1m_db: 65.6}
  - {name: c19, u_m: 9.13, r_m: 2.87, snr_at_1m_db: 65.6}
  - {name: c20, u_m: 9.35, r_m: 1.72, snr_at_1m_db: 65.6}
