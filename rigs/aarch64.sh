#!/bin/bash
# Runs the demo on aarch64 wheels, under qemu as a Cortex-A72 (Pi 4), with an OS release's Python and numpy.
# Usage: sudo rigs/aarch64.sh bookworm|trixie
set -euo pipefail
suite=${1:?give bookworm or trixie}
. "$(dirname "$0")/common.sh"

cached "$suite-arm64" mmdebstrap --quiet --variant=extract --architectures=arm64 \
    --include=python3,python3-numpy,libstdc++6 "$suite"
libraries=$BUILT/usr/lib/aarch64-linux-gnu
[[ -e $BUILT/lib ]] || ln -s usr/lib "$BUILT/lib"

# qemu 7.2 would show onnxruntime this machine's /proc/cpuinfo, on which it crashes. Files in the root come first.
mkdir -p "$BUILT/proc"
for ((core = 0; core < $(nproc --all); core++)); do
    printf '%s\t: %s\n' processor $core Features "fp asimd evtstrm crc32 cpuid" "CPU implementer" 0x41 \
        "CPU architecture" 8 "CPU variant" 0x0 "CPU part" 0xd08 "CPU revision" 3
    echo
done >"$BUILT/proc/cpuinfo"

emulate() {
    qemu-aarch64-static -cpu cortex-a72 -L "$BUILT" -E PYTHONPATH="$WORK/site" -E PYTHONNOUSERSITE=1 \
        -E LD_LIBRARY_PATH="$libraries/blas:$libraries/lapack" "$BUILT/usr/bin/python3" "$@"
}

# As the installer does: the tested versions, on apt's numpy.
numpy=$(emulate -c 'import numpy; print(numpy.__version__)')
python3 -m pip wheel --quiet --no-deps --wheel-dir "$WORK" "$REPO"
# pip would judge the markers by this machine's Python, so the emulated one does.
emulate - "$REPO/systemd/constraints.txt" >"$WORK/constraints.txt" <<'END'
import sys
for line in open(sys.argv[1]):
    pin, _, marker = line.partition("#")[0].partition(";")
    if eval(marker.strip() or "True", {"python_version": "{}.{}".format(*sys.version_info)}):
        print(pin.strip())
END
wheels "$suite" aarch64 "$WORK/site" --constraint "$WORK/constraints.txt" "numpy==$numpy" "$WORK"/crowdgaze-*.whl
rm -r "$WORK"/site/numpy*

emulate -c 'import platform, crowdgaze, cv2, numpy, onnxruntime
print(platform.machine(), "Python", platform.python_version(), end="")
print("", *(f"{module.__name__} {module.__version__}" for module in (numpy, cv2, onnxruntime)), sep=", ")
assert platform.machine() == "aarch64" and "dist-packages" in numpy.__file__'
python3 "$REPO/rigs/int8_outputs.py" "$WORK/native.npz"
emulate "$REPO/rigs/int8_outputs.py" "$WORK/arm.npz" "$WORK/native.npz"
emulate -m crowdgaze demo -o "$WORK/arm"
emulate -m crowdgaze log "$WORK/arm/poses.db" --format csv >"$WORK/arm.csv"
python3 -m crowdgaze demo -o "$WORK/native" &>/dev/null
python3 -m crowdgaze log "$WORK/native/poses.db" --format csv >"$WORK/native.csv"
python3 "$REPO/rigs/compare_poses.py" "$WORK/native.csv" "$WORK/arm.csv"
