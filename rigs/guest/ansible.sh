#!/bin/bash
# The commands of "Many Pis" in docs/install.md. Two names lead to this machine, and a third to a Pi that is off.
. "$(dirname "$0")/common.sh"

in_clone() { (cd $CLONE && as_pi "$@" </dev/null 2>&1 | cat); } # Ansible refuses a console that does not block
playbook() { in_clone ansible-playbook -i /home/pi/shops systemd/upgrade.yml "$@"; }
commit() { in_clone git add . && in_clone git -c user.name=rig -c user.email=rig@localhost commit -qm "$1"; }
release() { readlink /opt/crowdgaze/current; }

checking "an ssh server, on loopback only, since the network is the host's"
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
mkdir -p /etc/ssh/sshd_config.d
echo "ListenAddress 127.0.0.1:$port" >/etc/ssh/sshd_config.d/rig.conf
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends ansible-core git openssh-server &>/dev/null
systemctl restart ssh
as_pi bash -euc "cd; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519; cp .ssh/id_ed25519.pub .ssh/authorized_keys
printf '%s\n' 'Host off' 'ProxyCommand false' 'Host *' 'HostName 127.0.0.1' 'Port $port' \
    'StrictHostKeyChecking accept-new' >.ssh/config
printf '%s\n' off first second >shops"
in_clone git init -q
commit first

checking "a Pi that is off is named, and the others are installed"
refused "first +: ok.*failed=0.*off +: ok=0 .*unreachable=1.*second +: ok.*failed=0" playbook
install -m 644 $CLONE/edge/crowdgaze/assets/demo.mp4 /srv
echo "source: loop:/srv/demo.mp4" >$CONFIG
systemctl restart crowdgaze
keeps_logging

checking "a change of model leaves the release alone"
before=$(release)
as_pi cp -r $CLONE/edge/crowdgaze/assets/model /home/pi/site-model
playbook -e model=../site-model --limit first | tail -n 2
[[ $(release) == "$before" && -s /var/lib/crowdgaze/model/pose.onnx ]]

checking "a broken release is rolled back on the first Pi, and never reaches the second"
echo "raise SystemExit('a broken release')" >>$CLONE/edge/crowdgaze/commands/run.py
commit broken
refused "still in service.*first +: ok.*failed=1.*second +: ok=2 +changed=0" playbook
[[ $(release) == "$before" && -z $(find /tmp /var/tmp -maxdepth 1 -name 'ansible.*') ]]
keeps_logging
finish
