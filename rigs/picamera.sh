#!/bin/bash
# Runs the installed service on the real picamera2 and libcamera's virtual camera, in a Trixie VM.
# Unlike a container, the VM has a DMA heap and enforces the unit's device list and memory cap.
# Usage: sudo rigs/picamera.sh
set -euo pipefail
. "$(dirname "$0")/common.sh"

new_pi trixie
boot_container prepare_vm.sh # much faster than installing under emulation
at_boot camera.sh
mkfs.ext4 -q -d "$ROOT" "$WORK/card" 4G
# 512 MB, like a Zero 2 W. Plain emulation, since nested KVM often fails; no AVX, under which qemu 7.2 crashes it.
RIG_TIMEOUT=1500 watch_console qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 2 -m 512 -nographic -no-reboot -nic none \
    -drive "file=$WORK/card,format=raw,if=virtio,cache=unsafe" -kernel "$ROOT"/boot/vmlinuz-* \
    -initrd "$ROOT/boot/rig-initrd" -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off"
