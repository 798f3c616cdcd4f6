#!/bin/bash
# Runs systemd/upgrade.yml over ssh, in a container that is both the workstation and the Pis.
# Usage: sudo rigs/ansible.sh
set -euo pipefail
. "$(dirname "$0")/common.sh"

new_pi bookworm
boot_container ansible.sh
