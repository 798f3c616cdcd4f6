"""The machine and the process: clock, health, memory, identity, systemd and the console."""
