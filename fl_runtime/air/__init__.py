"""Updates over a packet modem: grants, authenticated packets, retries and the choice of scheme."""
