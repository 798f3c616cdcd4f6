#!/bin/bash
# From an empty server to an enrolled Pi, by the commands of docs/collector.md.
. "$(dirname "$0")/common.sh"

# step N: runs the page's Nth block of shell, on loopback.
step() {
    local commands
    commands=$(awk -v wanted="$1" '/^```/ {inside = /^```sh$/ && ++seen == wanted; next} inside' $CLONE/docs/collector.md |
        sed "s/collector.example.org/localhost/; s/0\.0\.0\.0/127.0.0.1/")
    (cd $CLONE && as_pi bash -euc "$commands")
}
has_poses() { (($(crowdgaze-collector poses "$id" | wc -l) > $1)); }

checking "the server"
reader=$(step 1 | tail -n 1)
[[ $(systemctl is-active crowdgaze-collector) == active ]]
systemd-analyze security --threshold=25 --no-pager crowdgaze-collector | tail -n 1
[[ -z $(systemd-analyze verify crowdgaze-collector.service 2>&1) ]]
refused "Permission denied" runuser -u neighbour -- crowdgaze-collector devices

checking "the Pi is installed and enrolled in one step"
invite=$(step 2 | grep -o 'https://[^ ]*' | head -n 1)
enrolled=$(installer --enrol "$invite" 2>&1)
id=$(sed -n 's/^Enrolled .* as \(.*\)\.$/\1/p' <<<"$enrolled")
[[ -n $id && $(stat -c %a /etc/crowdgaze/upload-token) == 600 ]]
install -m 644 $CLONE/edge/crowdgaze/assets/demo.mp4 /srv
sed -i "s,^source:.*,source: loop:/srv/demo.mp4," $CONFIG

checking "a used invite is refused, and the service stays"
refused "running, but has not joined" installer --enrol "$invite"
[[ $(unit ActiveState) == active ]]

checking "poses arrive, and the page shows the site"
within 120 has_poses 1
python3 - "$reader" <<'END'
import ssl, sys, urllib.request
request = urllib.request.Request("https://localhost:8750/", headers={"Authorization": f"Bearer {sys.argv[1]}"})
tls = ssl.create_default_context(cafile="/etc/crowdgaze/collector.pem")
assert b"High Street" in urllib.request.urlopen(request, context=tls).read()
END
as_pi crowdgaze status

checking "by hand, and after the collector is killed"
refused "use sudo" as_pi crowdgaze upload
as_pi sudo crowdgaze upload
systemctl kill --signal KILL crowdgaze-collector
within 120 has_poses "$(crowdgaze-collector poses "$id" | wc -l)"
crowdgaze-collector devices
finish
