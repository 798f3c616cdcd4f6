#!/bin/bash
# Runs the real installer and unit under a real systemd, in a container, through a Pi's whole life.
# Usage: sudo rigs/systemd.sh bookworm|trixie
set -euo pipefail
suite=${1:?give bookworm or trixie}
. "$(dirname "$0")/common.sh"

new_pi "$suite"
boot_container lifecycle.sh
