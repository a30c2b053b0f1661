"""Drivers for the hardware: carriages, radios, bench instruments, and the modem on its radios."""
