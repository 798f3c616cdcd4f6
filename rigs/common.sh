# shellcheck shell=bash
# What the rigs share: Debian roots made to look like a freshly flashed Raspberry Pi OS.

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${RIG_CACHE:-/var/cache/crowdgaze-rigs}
PATH=$PATH:/usr/sbin:/sbin

if [[ $EUID != 0 ]]; then
    echo "The rigs build and boot Debian roots, so they need root." >&2
    exit 1
fi
mkdir -p "$CACHE"
WORK=$(mktemp -d "$CACHE/run.XXXXXX")
trap 'rm -rf --one-file-system "$WORK"' EXIT

# cached NAME COMMAND...: runs `COMMAND... FOLDER` once for each version of the rigs' recipes; sets $BUILT.
cached() {
    local name=$1 recipe
    shift
    recipe=$({ echo "$*"; declare -f flash offer_picamera2; cat "$REPO/rigs/virtual_camera.py"; } | sha256sum | cut -c1-12)
    BUILT=$CACHE/$name-$recipe
    if [[ ! -d $BUILT ]]; then
        rm -rf --one-file-system "$CACHE/$name"-*
        "$@" "$WORK/building"
        mv "$WORK/building" "$BUILT"
    fi
}

# wheels SUITE ARCHITECTURE FOLDER PIP_ARGUMENTS...: unpacks wheels for another system's Python.
wheels() {
    local -A python=([bookworm]=3.11 [trixie]=3.13)
    local platforms=(--platform "manylinux2014_$2") glibc
    for glibc in {24..36}; do platforms+=(--platform "manylinux_2_${glibc}_$2"); done
    python3 -m pip install --quiet --root-user-action=ignore --no-warn-conflicts --no-compile \
        --only-binary=:all: --python-version "${python[$1]}" "${platforms[@]}" --target "$3" "${@:4}"
}

# Debian has no python3-picamera2, so the root gets a local archive that offers one.
# Trixie's is the real picamera2 on Debian's libcamera. Bookworm has no Python bindings for libcamera, so
# there it lists no cameras, and imports what a second numpy breaks: a simplejpeg compiled against numpy 1.
offer_picamera2() {
    local suite=$1 archive=$2/srv/pi-archive package=$WORK/python3-picamera2 depends="python3-numpy, python3-av"
    local modules=$package/usr/lib/python3/dist-packages
    mkdir -p "$package/DEBIAN" "$modules" "$archive"
    if [[ $suite == trixie ]]; then
        depends+=", python3-libcamera, libcamera-ipa, python3-pil, python3-piexif, python3-prctl"
        wheels trixie x86_64 "$modules" --no-deps picamera2==0.3.38 simplejpeg videodev2
        python3 -m pip download --quiet --no-deps --no-binary=pidng --dest "$WORK" pidng==4.0.9
        tar -xf "$WORK"/pidng-*.tar.gz -C "$modules" --strip-components=2 --wildcards '*/src/pidng/*.py'
        echo "PixelFormat = type('Any', (), {'__getattr__': lambda *_: 0})()" >"$modules/pykms.py" # no screen
        cp "$REPO/rigs/virtual_camera.py" "$modules"
        echo "import virtual_camera" >>"$modules/picamera2/__init__.py"
    else
        wheels bookworm x86_64 "$modules" --no-deps simplejpeg==1.7.2
        printf '%s\n' "import simplejpeg" "class Picamera2: global_camera_info = list" >"$modules/picamera2.py"
    fi
    printf '%s\n' "Package: python3-picamera2" "Version: 0.3.38" "Architecture: amd64" "Depends: $depends" \
        "Maintainer: crowdgaze rigs" "Description: stands in for Raspberry Pi's package" >"$package/DEBIAN/control"
    dpkg-deb -Znone --build "$package" "$archive" >/dev/null
    (cd "$archive" && apt-ftparchive packages . >Packages)
    echo "deb [trusted=yes] file:/srv/pi-archive ./" >"$2/etc/apt/sources.list.d/pi.list"
}

# flash SUITE FOLDER: an x86-64 root with the users and boot files of a new Pi, and nothing of ours.
flash() {
    local suite=$1 root=$2
    mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io \
        --include=systemd,systemd-sysv,dbus,udev,kmod,passwd,sudo,procps,tzdata,ca-certificates,python3 "$suite" "$root"
    offer_picamera2 "$suite" "$root"
    chroot "$root" useradd --create-home --groups sudo,video,adm pi
    chroot "$root" useradd --create-home neighbour
    echo "pi ALL=(ALL) NOPASSWD: ALL" >"$root/etc/sudoers.d/pi"
    echo rig >"$root/etc/hostname"
    echo "127.0.0.1 localhost rig" >"$root/etc/hosts"
    mkdir -p "$root/boot/firmware"
    printf '%s\n' "camera_auto_detect=1" "[cm4]" "otg_mode=1" >"$root/boot/firmware/config.txt"
    printf '%s' "console=tty1 root=PARTUUID=0-02 rootwait" >"$root/boot/firmware/cmdline.txt"
    # pip in the root trusts what this machine trusts, which matters behind a package cache.
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/host.crt"
    printf '%s\n' "[global]" "cert = /etc/ssl/host.crt" >"$root/etc/pip.conf"
}

# new_pi SUITE: a throw-away copy of that root at $ROOT, with the working tree cloned for the user pi.
new_pi() {
    cached "$1-amd64" flash "$1"
    ROOT=$WORK/root
    cp -a "$BUILT" "$ROOT"
    mkdir "$ROOT/home/pi/crowdgaze"
    git -C "$REPO" ls-files -z --cached --others --exclude-standard |
        tar -C "$REPO" --null --ignore-failed-read -T - -c | tar -C "$ROOT/home/pi/crowdgaze" -x
    chroot "$ROOT" chown -R pi: /home/pi/crowdgaze
}

# at_boot SCRIPT: the next boot of $ROOT runs rigs/guest/SCRIPT, then powers off.
at_boot() {
    cat >"$ROOT/etc/systemd/system/rig.service" <<END
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
ExecStart=/bin/bash /home/pi/crowdgaze/rigs/guest/$1
StandardOutput=tty
TTYPath=/dev/console
END
    ln -sf ../rig.service "$ROOT/etc/systemd/system/multi-user.target.wants/"
    systemctl --quiet --root "$ROOT" mask console-getty.service serial-getty@ttyS0.service \
        apt-daily.timer apt-daily-upgrade.timer systemd-firstboot.service
}

# watch_console COMMAND...: shows a guest's console, and fails unless its script ran to the end.
watch_console() {
    timeout --kill-after=10 "${RIG_TIMEOUT:-900}" "$@" </dev/null | tee "$WORK/console"
    grep -q "^rig: finished" "$WORK/console"
}

# boot_container SCRIPT: boots $ROOT under its own systemd, sharing this machine's network for apt and pip.
boot_container() {
    at_boot "$1"
    # One at a time: with --keep-unit, two containers would share a control group.
    SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 watch_console flock "$CACHE/container.lock" \
        systemd-nspawn --quiet --boot --register=no --keep-unit \
        --console=read-only --resolv-conf=copy-host --link-journal=no --directory "$ROOT" -- --show-status=no
}
