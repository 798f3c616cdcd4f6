"""The service as `systemd/install.sh` sets it up: its unit, its model, and the checks on an upgrade."""
