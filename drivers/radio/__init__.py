"""IQ sources and the pilot-tone SNR estimator."""
