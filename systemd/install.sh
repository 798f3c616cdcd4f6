#!/bin/bash
# Installs, upgrades or removes the crowdgaze service.
set -euo pipefail
umask 022
export PATH=$PATH:/usr/sbin:/sbin

REPO=$(cd "$(dirname "$(readlink -f "$0")")/.." && pwd)
PREFIX=/opt/crowdgaze
CURRENT=$PREFIX/current
LOG_COPY=$PREFIX/log-before-upgrade
COMMAND=/usr/local/bin/crowdgaze
CONFIG=/etc/crowdgaze/crowdgaze.yaml
STATE=/var/lib/crowdgaze
UNIT=/etc/systemd/system/crowdgaze.service
WATCHDOG=/etc/systemd/system.conf.d/10-crowdgaze-watchdog.conf # first, so that any other overrides it
LIMITS=/etc/security/limits.d/crowdgaze
BOOT=/boot/firmware
PYTHON=/usr/bin/python3

usage() {
    cat <<END
Usage: sudo systemd/install.sh [OPTION...]

Installs crowdgaze as a service and starts it. Run it again to upgrade: the config, the model
and the log are kept, and if anything fails the old version goes on running.

  --enrol INVITE  then join a collector, as 'crowdgaze enrol' does; it takes --site and --proxy too
  --boot-files    also add the memory cap's and watchdog's settings to $BOOT, with a backup
  --user NAME     who may read the log without sudo (default: whoever ran sudo)
  --uninstall     remove the service and the program; keep the config, the model and the log
  --dry-run       print what would be done, and change nothing
END
}

say() { echo "$*" >&2; }
fail() { say "install.sh: $*"; exit 1; }
step() { say "==> $*"; }
# Every change to the system goes through `run`.
run() { if $dry_run; then echo "    $*"; else "$@"; fi; }

check_system() {
    # A 32-bit Pi OS often runs a 64-bit kernel, so uname alone would let it through.
    if [[ $(getconf LONG_BIT) == 32 || $(dpkg --print-architecture 2>&1) =~ ^(armhf|armel|i386)$ ||
        $(uname -m) == armv* ]]; then
        fail "this system is 32-bit, and onnxruntime has no 32-bit build: flash Raspberry Pi OS (64-bit)"
    fi
    command -v apt-get >/dev/null || fail "this needs Raspberry Pi OS or Debian; elsewhere use: pip install ."
    $PYTHON -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        fail "crowdgaze needs Python 3.11 or later as $PYTHON: flash Raspberry Pi OS Bookworm or Trixie"
    [[ -n $invite || ${#enrol_options[@]} == 0 ]] || fail "${enrol_options[0]%%=*} goes with --enrol"
    [[ -z $reader ]] || id -- "$reader" &>/dev/null || fail "there is no user called $reader"
    if $boot_files && [[ ! -f $BOOT/config.txt || ! -f $BOOT/cmdline.txt ]]; then
        fail "--boot-files needs a Raspberry Pi's config.txt and cmdline.txt in $BOOT"
    fi
}

take_control() {
    $dry_run && return
    [[ $EUID == 0 ]] || fail "this needs root: run it with sudo"
    [[ -d /run/systemd/system ]] || fail "systemd is not running here; without it use: pip install ."
    exec 9>/run/crowdgaze-install.lock
    flock --nonblock 9 || fail "another install.sh is running"
}

install_packages() {
    step "Installing system packages"
    run apt-get update -qq || say "apt could not refresh its lists; going on with those that it has"
    local packages=(python3-venv python3-numpy acl)
    if $dry_run || apt-cache show python3-picamera2 2>/dev/null | grep '^Version' >/dev/null; then
        packages+=(python3-picamera2)
    else
        say "apt offers no python3-picamera2 here, so only USB and network cameras will work"
    fi
    # --no-upgrade: never change numpy or libcamera under a service that is running.
    DEBIAN_FRONTEND=noninteractive run apt-get install -qq --yes --no-install-recommends --no-upgrade \
        -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 "${packages[@]}" ||
        fail "apt could not install ${packages[*]}: check the network, then run this again"
}

# Each version gets a venv of its own, so that the old one is whole until the new one has run.
build_release() {
    step "Installing crowdgaze in $release"
    local numpy
    numpy=$($PYTHON -I -c 'import numpy; print(numpy.__version__)' 2>/dev/null) || numpy=VERSION_FROM_APT
    run $PYTHON -m venv --system-site-packages "$release"
    run cp "$REPO"/systemd/{constraints.txt,crowdgaze.service} "$release"
    # picamera2's helpers are compiled against apt's numpy, and break if the venv gets another.
    # Unlike --constraint, the variable holds for the build's tools too. /tmp can be in RAM, which a Zero cannot spare.
    run env PIP_CONSTRAINT="$release/constraints.txt" TMPDIR=/var/tmp "$release/bin/pip" install --quiet \
        --disable-pip-version-check --no-cache-dir --prefer-binary --no-warn-conflicts "numpy==$numpy" "$REPO" ||
        fail "pip could not install crowdgaze: check the network, the clock and the free space"
}

# Targets drawn as lines need the lens's angle, which is 62° to 102° on Raspberry Pi's cameras.
note_the_lens() {
    local degrees
    degrees=$("$release/bin/python" -I -c 'from crowdgaze.config.camera import attached_profile
print(getattr(attached_profile(), "field_of_view", None) or "")')
    [[ -z $degrees ]] || sed -i "s/^# view:/view:/; s/^#   field_of_view: 66/  field_of_view: $degrees/" $CONFIG
}

create_user_and_config() {
    step "Setting up the user crowdgaze, $CONFIG and $STATE"
    id crowdgaze &>/dev/null ||
        run useradd --system --user-group --home-dir $STATE --shell /usr/sbin/nologin crowdgaze
    run install -d -m 750 -g crowdgaze ${CONFIG%/*}
    run install -d -m 750 -g crowdgaze -o crowdgaze $STATE
    # The service can read what is put beside the config, such as a token or a certificate.
    run setfacl --default -m g:crowdgaze:rX ${CONFIG%/*}
    if [[ ! -e $CONFIG ]]; then
        run install -m 640 -g crowdgaze "$REPO/firmware_config/crowdgaze.yaml" $CONFIG
        $dry_run || note_the_lens
    fi
    # An ACL works at once, where a new group would need a new login. Each file's own mode still limits it.
    if [[ -n $reader && $reader != root ]]; then
        run setfacl --recursive --physical -m "u:$reader:rX,d:u:$reader:rwX" $STATE
        run setfacl -m "u:$reader:rX,d:u:$reader:rX" ${CONFIG%/*}
        run setfacl -m "u:$reader:rw" $CONFIG
        allow_locked_memory
    fi
}

# So that the reader's preview, doctor and record keep their frames out of swap, as the service does.
allow_locked_memory() {
    # Where even root may not lift the limit, as in a container, asking for it would make logins fail.
    (ulimit -l unlimited) 2>/dev/null || return 0
    run install -D -m 644 <(echo "$reader - memlock unlimited") "$LIMITS-$reader.conf"
}

# Trixie sets a watchdog of its own, and so may the user.
turn_on_watchdog() {
    run rm -f "${WATCHDOG%/*}"/*-crowdgaze-watchdog.conf
    if ! systemd-analyze cat-config systemd/system.conf | grep '^RuntimeWatchdogSec=' >/dev/null; then
        step "Turning on the hardware watchdog from the next boot"
        run install -D -m 644 "$REPO/firmware_config/watchdog.conf" $WATCHDOG
    fi
}

enrol() {
    step "Joining the collector"
    run $CURRENT/bin/crowdgaze enrol "${enrol_options[@]}" -- "$invite" ||
        fail "crowdgaze is running, but has not joined: mend that, then run sudo crowdgaze enrol INVITE"
}

check_release() {
    step "Checking the new version against your config, model and log"
    run runuser -u crowdgaze -- env -C $STATE "$release/bin/python" -I -m crowdgaze.service.installed check ||
        fail "the new version cannot run with this set-up"
}

switch_to() {
    run sync -f "$1" # so that a power cut cannot leave the link pointing at half-written files
    run ln -sfn "$1" $CURRENT.new
    run mv -T $CURRENT.new $CURRENT
    run ln -sfn $CURRENT/bin/crowdgaze $COMMAND
    run install -m 644 "$1/crowdgaze.service" $UNIT
    run systemctl daemon-reload
    run systemctl enable --quiet crowdgaze
}

log_format() { "$1/bin/python" -I -c 'from crowdgaze.log.database import FORMAT_VERSION as v; print(v)' 2>/dev/null; }

# The old version cannot write a log that the new one has converted, so going back takes a copy.
copy_the_log() {
    log=$("$release/bin/python" -I -c 'from crowdgaze.config import SYSTEM_CONFIG, load_config
print(load_config(SYSTEM_CONFIG).log.path)')
    [[ -e $log ]] || return 0
    step "Copying the log, whose format will change, until the new version has proved itself"
    if "$previous/bin/crowdgaze" status --check &>/dev/null; then watching=watching; fi
    systemctl stop crowdgaze
    rm -rf $LOG_COPY
    mkdir -m 700 $LOG_COPY
    local file
    for file in "$log"{,-wal}; do
        [[ ! -e $file ]] || cp -a "$file" $LOG_COPY || fail "there is no room for a copy of $log"
    done
    copied=true
}

restore_the_log() {
    systemctl stop crowdgaze
    rm -f "$log"{-wal,-shm,-journal}
    mv -f $LOG_COPY/* "${log%/*}"
}

start_release() {
    switched=true
    if [[ -n $previous ]] && ! $dry_run && [[ $(log_format "$previous") != "$(log_format "$release")" ]]; then
        copy_the_log
    fi
    step "Starting the service"
    switch_to "$release"
    run "$release/bin/python" -I -m crowdgaze.service.installed start ${watching:+"$watching"}
}

# Runs on every exit, an interrupt or a dropped SSH connection included, until the new version has started.
roll_back() {
    set +e
    trap '' HUP INT TERM PIPE
    if $switched; then
        journalctl --unit crowdgaze --lines 10 --no-pager --output cat >&2
        if [[ -n $previous ]]; then
            if $copied; then restore_the_log; fi
            switch_to "$previous"
            systemctl restart crowdgaze
        else
            remove_service
        fi
    fi
    rm -rf "$release" $LOG_COPY
    if [[ -n $previous ]]; then
        say "install.sh: the upgrade failed, and the old version is still in service"
    else
        say "install.sh: crowdgaze was not installed"
    fi
    exit 1
}

remove_old_releases() {
    local old
    for old in "$PREFIX"/release-*; do
        if [[ -d $old && $old != "$release" ]]; then run rm -rf "$old"; fi
    done
}

# replace_boot_file NAME TEXT: a half-written boot file would stop the Pi from starting.
replace_boot_file() {
    local file=$BOOT/$1
    run cp "$file" "$file.before-crowdgaze-$stamp"
    if $dry_run; then echo "    write $file"; else printf '%s\n' "$2" >"$file.new"; fi
    run sync "$file.before-crowdgaze-$stamp" "$file.new"
    run mv "$file.new" "$file"
    say "Changed $file; the old one is $file.before-crowdgaze-$stamp. Reboot to use it."
}

edit_boot_files() {
    step "Checking the boot files"
    local setting line missing=()
    # A setting that is there already stays, whatever its value: other makers' cameras need camera_auto_detect=0.
    while read -r setting; do
        grep -q "^[[:space:]]*${setting%=*}=" $BOOT/config.txt || missing+=("$setting")
    done < <(grep '^[a-z]' "$REPO/firmware_config/config.txt")
    if ((${#missing[@]})); then
        replace_boot_file config.txt "$(printf '%s\n' "$(<$BOOT/config.txt)" "" "[all]" "${missing[@]}")"
    fi

    missing=()
    line=$(head -n 1 $BOOT/cmdline.txt | tr -d '\r') # the kernel reads one line only
    for setting in $(<"$REPO/firmware_config/cmdline.txt"); do
        [[ " $line " == *" $setting "* ]] || missing+=("$setting")
    done
    if ((${#missing[@]})); then replace_boot_file cmdline.txt "$line ${missing[*]}"; fi
}

remove_service() {
    if [[ -e $UNIT ]]; then run systemctl disable --quiet --now crowdgaze; fi
    run rm -f $UNIT $COMMAND "${WATCHDOG%/*}"/*-crowdgaze-watchdog.conf $LIMITS-*.conf
    run rm -rf $PREFIX
    run systemctl daemon-reload
}

uninstall() {
    step "Removing the service and the program"
    remove_service
    say "Your config, model and log are kept, and the boot files are as they were. To delete the first three:"
    say "    sudo rm -r ${CONFIG%/*} $STATE && sudo userdel crowdgaze"
}

install_or_upgrade() {
    stamp=$(date +%Y%m%d-%H%M%S)
    release=$PREFIX/release-$stamp-$$
    previous=$(readlink -e $CURRENT || true)
    switched=false copied=false watching=''
    $dry_run || trap roll_back EXIT
    install_packages
    build_release
    create_user_and_config
    check_release
    start_release
    trap - EXIT
    run rm -rf $LOG_COPY
    remove_old_releases
    turn_on_watchdog
    if $boot_files; then edit_boot_files; fi
    if [[ -n $invite ]]; then enrol; fi
    $dry_run || say "crowdgaze is running, and starts at every boot. Next: crowdgaze doctor"
}

dry_run=false boot_files=false action=install_or_upgrade reader=${SUDO_USER:-} invite='' enrol_options=()
while (($#)); do
    case $1 in
    --dry-run) dry_run=true ;;
    --boot-files) boot_files=true ;;
    --uninstall) action=uninstall ;;
    --user) (($# > 1)) || fail "--user needs a name"; reader=$2; shift ;;
    --enrol) [[ ${2:-} == *://* ]] || fail "--enrol needs the address that the collector's invite printed"; invite=$2; shift ;;
    --site | --proxy) (($# > 1)) || fail "$1 needs a value"; enrol_options+=("$1=$2"); shift ;;
    -h | --help) usage; exit ;;
    *) fail "unknown option $1 (see --help)" ;;
    esac
    shift
done

if [[ $action != uninstall ]]; then check_system; fi
take_control
$action
if $dry_run; then say "That was a dry run: nothing was changed."; fi
