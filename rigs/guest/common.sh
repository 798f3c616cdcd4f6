# shellcheck shell=bash
# What the scripts that run inside a rig share.
set -Eeuo pipefail
export LANG=C.UTF-8 SYSTEMD_COLORS=0
CLONE=/home/pi/crowdgaze
export CONFIG=/etc/crowdgaze/crowdgaze.yaml
cd /home

fail() {
    echo "FAILED: $*"
    journalctl --unit crowdgaze --lines 40 --no-pager
    sleep 1
    exit 1
}
trap '((BASH_SUBSHELL)) || fail "line $LINENO: $BASH_COMMAND"' ERR

checking() { echo "[${SECONDS}s] $*"; }
finish() { echo "rig: finished"; sleep 1; } # the console needs a moment before the power goes
as_pi() { runuser -u pi -- "$@"; }
installer() { as_pi sudo $CLONE/systemd/install.sh "$@"; }
unit() { systemctl show crowdgaze --value --property "$1"; }
poses() { as_pi crowdgaze log --format jsonl | wc -l; }
more_poses_than() { (($(poses) > $1)); }
journal_has() { journalctl --boot --unit crowdgaze --output cat | grep -E "$1" >/dev/null; }

# within SECONDS COMMAND...: polls until the command succeeds.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "still false after $1 s: ${*:2}"
        sleep 1
    done
}

# refused PATTERN COMMAND...: the command must fail, saying that, with no traceback.
refused() {
    local output
    if output=$("${@:2}" 2>&1); then fail "it succeeded: ${*:2}"; fi
    [[ $output =~ $1 && $output != *Traceback* ]] || fail "${*:2} said: $output"
}

keeps_logging() { within "${1:-60}" more_poses_than "$(poses)"; }
