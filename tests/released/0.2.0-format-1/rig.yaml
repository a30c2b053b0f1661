# A mock rig: pinchlab starts it for each run, and talks to it through the real drivers.
# For hardware, start from real-rig.yaml.
mock: true
physics: physics.yaml   # what the controller has to find out, and any faults

link:
  access: dedicated     # each client has a band to itself, as in the papers. With shared, clients
                        # take turns on one band, as on most rigs, and rounds are several times longer

# The guide, the carriage, the radios and the clients come from the physics.
# Any other key of real-rig.yaml can be added, such as:
#
# carriage:
#   limits_m: [0.5, 9.5]
#   no_parking_m: [[4.8, 5.2]]
#
# A list of clients replaces the mock's own. With `preset: bench` in physics.yaml:
#
# clients:
#   - {name: a, radio: sdr1, tone_hz: 100.0e+3}
#   - {name: b, radio: sdr1, tone_hz: 100.0e+3}       # shares a's link
#   - {name: c, radio: sdr2, tone_hz: 100.0e+3}
#   - {name: d, u_m: 1.5, r_m: 0.6, snr_at_1m_db: 8}  # no radio: typed geometry
