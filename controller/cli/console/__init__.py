"""The `pinchlab console` command: move the carriage by typed commands, and watch the SNRs."""
