#!/bin/bash
# Follows docs/collector.md under a real systemd, in a container that is both the server and the Pi.
# Usage: sudo rigs/collector.sh
set -euo pipefail
. "$(dirname "$0")/common.sh"

new_pi bookworm
boot_container collector.sh
