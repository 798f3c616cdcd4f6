#!/bin/bash
# A Pi's life: install, use, hang, new model, failed upgrades, upgrade, uninstall.
. "$(dirname "$0")/common.sh"

fingerprint() { find /etc /opt /var/lib /usr/local /boot -type f,l -printf '%p %T@\n' | sort | sha256sum; }
status() { as_pi crowdgaze status --json | python3 -c "import json, sys; print(json.load(sys.stdin)['$1'])"; }
runs_anew() { [[ $(unit ActiveState) == active && $(unit MainPID) != "$1" ]]; }
has_restarted() { (($(unit NRestarts) >= $1)); }
readable_by_pi_alone() {
    more_poses_than 0
    [[ $(status poses) -gt 0 ]]
    refused "Permission denied" runuser -u neighbour -- cat /var/lib/crowdgaze/poses.db
    refused "" runuser -u neighbour -- crowdgaze log /var/lib/crowdgaze/poses.db
}

checking "a dry run changes nothing, and needs no root"
before=$(fingerprint)
installer --dry-run --boot-files &>/dev/null
as_pi $CLONE/systemd/install.sh --dry-run &>/dev/null
[[ $(fingerprint) == "$before" ]]

checking "install; with no camera the service waits, and doctor says why"
boot_files=$(cat /boot/firmware/*)
installer >/dev/null
[[ $(unit ActiveState) == active && $(unit UnitFileState) == enabled ]]
[[ $(ps -o user:20= -p "$(unit MainPID)") == crowdgaze && $(cat /boot/firmware/*) == "$boot_files" ]]
refused "FAULT camera" as_pi crowdgaze doctor
systemd-analyze security --threshold=25 --no-pager crowdgaze | tail -n 1
[[ -z $(systemd-analyze verify crowdgaze.service 2>&1) ]]

checking "the venv keeps apt's numpy, so that picamera2 imports beside cv2 and onnxruntime"
/opt/crowdgaze/current/bin/python -c 'import crowdgaze, cv2, numpy, onnxruntime, picamera2
print(*(f"{module.__name__} {module.__version__}" for module in (numpy, cv2, onnxruntime)), sep=", ")
assert numpy.__file__.startswith("/usr/lib/python3/dist-packages/")'

checking "whatever pip installed has its tested version"
/opt/crowdgaze/current/bin/pip freeze --local | grep -v '^crowdgaze' | tr '[:upper:]' '[:lower:]' >/tmp/installed
[[ -s /tmp/installed && -z $(grep -vxFf <(grep -o '^[^;# ]*' $CLONE/systemd/constraints.txt) /tmp/installed || true) ]]

checking "the watchdog is set to a minute"
[[ $(systemd-analyze cat-config systemd/system.conf | grep ^RuntimeWatchdogSec) == *=1min ]]

checking "poses from a looping source"
install -m 644 $CLONE/edge/crowdgaze/assets/demo.mp4 /srv
as_pi sh -c "echo 'source: loop:/srv/demo.mp4' >$CONFIG"
systemctl restart crowdgaze
keeps_logging
readable_by_pi_alone
as_pi crowdgaze doctor --seconds 3
refused "may not read" runuser -u neighbour -- crowdgaze doctor

checking "record and preview take frames from the service"
pid=$(unit MainPID)
as_pi crowdgaze record --minutes 0.05 -o /home/pi/site.mp4 2>&1 | cat
[[ $(stat -c %a /home/pi/site.mp4) == 600 && $(unit MainPID) == "$pid" ]]
systemd-run --quiet --unit preview --uid pi sh -c "exec crowdgaze preview --port 0 >/tmp/link"
within 60 test -s /tmp/link
python3 -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])' "$(</tmp/link)"
systemctl stop preview

checking "the watchdog ends a hang"
kill -STOP "$pid"
within 90 runs_anew "$pid"
journal_has "Watchdog timeout"
keeps_logging

checking "the log can be read after a stop, and after a kill"
systemctl stop crowdgaze
[[ $(unit Result) == success ]]
readable_by_pi_alone
as_pi crowdgaze doctor --seconds 1 | grep "stopped, so nothing"
systemctl start crowdgaze
keeps_logging
systemctl kill --signal KILL crowdgaze
systemctl stop crowdgaze
readable_by_pi_alone

checking "a service that cannot start backs off, and comes back by itself"
echo "sorce: oops" >>$CONFIG
began=$SECONDS
systemctl start --no-block crowdgaze
within 120 has_restarted 4
((SECONDS - began >= 14)) # 1 + 2 + 4 + 8 s of waiting
refused "did you mean 'source'" as_pi crowdgaze doctor
sed -i /sorce/d $CONFIG
within 90 runs_anew 0

checking "a bad model is refused, and a good one is taken"
cp -r $CLONE/edge/crowdgaze/assets/model /home/pi/good
cp -r /home/pi/good /home/pi/bad
truncate -s 100 /home/pi/bad/pose.onnx
pid=$(unit MainPID)
refused damaged as_pi sudo crowdgaze install-model /home/pi/bad
refused sudo as_pi crowdgaze install-model /home/pi/good
[[ $(unit MainPID) == "$pid" && ! -e /var/lib/crowdgaze/model ]]
as_pi sudo crowdgaze install-model /home/pi/good
runs_anew "$pid"
as_pi crowdgaze doctor --seconds 1 | grep "model.*/var/lib/crowdgaze/model"

checking "an upgrade that cannot be built leaves the old process alone"
release=$(readlink /opt/crowdgaze/current) pid=$(unit MainPID)
mv $CLONE/pyproject.toml $CLONE/away
refused "old version is still in service" installer
mv $CLONE/away $CLONE/pyproject.toml
[[ $(unit MainPID) == "$pid" ]]

checking "an upgrade that converts the log and then dies is rolled back, log and all"
before=$(poses)
cp -a $CLONE/edge /tmp
echo "FORMAT_VERSION += 1" >>$CLONE/edge/crowdgaze/log/database.py
cat >>$CLONE/edge/crowdgaze/commands/run.py <<'END'
__import__("sqlite3").connect("/var/lib/crowdgaze/poses.db").execute("PRAGMA user_version = 99").connection.close()
raise SystemExit("a broken release")
END
refused "Copying the log.*old version is still in service" installer
cp -a /tmp/edge $CLONE
more_poses_than "$before"
[[ $(echo /opt/crowdgaze/release-*) == "$release" && $(unit ActiveState) == active ]]
keeps_logging

checking "an upgrade keeps config, model and log; boot files change on request, with a backup"
kept() { cat $CONFIG /var/lib/crowdgaze/model/* | sha256sum; as_pi crowdgaze log --format csv | sed -n 1,20p; }
before=$(kept)
# As a released version and Raspberry Pi OS Trixie leave them: only the system's watchdog must remain.
printf '%s\n' "[Manager]" "RuntimeWatchdogSec=14" >/etc/systemd/system.conf.d/60-crowdgaze-watchdog.conf
install -D <(printf '%s\n' "[Manager]" "RuntimeWatchdogSec=1m") /usr/lib/systemd/system.conf.d/40-rpi-enable-watchdog.conf
installer --boot-files
[[ $(systemd-analyze cat-config systemd/system.conf | grep ^RuntimeWatchdogSec) == RuntimeWatchdogSec=1m ]]
[[ $(kept) == "$before" && $(readlink /opt/crowdgaze/current) != "$release" && ! -e $release ]]
[[ $(cat /boot/firmware/*.before-crowdgaze-*) == "$boot_files" ]]
[[ $(</boot/firmware/cmdline.txt) == "console=tty1 root=PARTUUID=0-02 rootwait cgroup_enable=memory panic=10" ]]
[[ $(tail -n 3 /boot/firmware/config.txt) == $'\n[all]\ndtparam=watchdog=on' ]]
[[ $(installer --dry-run --boot-files 2>&1) != */boot/firmware* ]]
keeps_logging
readable_by_pi_alone

checking "uninstall keeps the data"
installer --uninstall
[[ $(unit LoadState) == not-found && ! -e /opt/crowdgaze && ! -L /usr/local/bin/crowdgaze ]]
[[ -s $CONFIG && -s /var/lib/crowdgaze/poses.db && -z $(pgrep -u crowdgaze || true) ]]
finish
