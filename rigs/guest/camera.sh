#!/bin/bash
# The installed service on libcamera's virtual camera. Everything is slow here: the processor is emulated.
. "$(dirname "$0")/common.sh"

checking "the service starts at boot, and logs poses from picamera2"
within 300 journal_has "Watching picamera"
keeps_logging 300
pid=$(unit MainPID) restarts=$(unit NRestarts)

checking "record works while the service holds the camera"
as_pi crowdgaze record --minutes 0.05 -o /home/pi/site.mp4 2>&1 | cat

checking "memory"
peak=$(awk '/VmHWM/ {print int($2 / 1024)}' "/proc/$pid/status")
echo "Peak resident memory: $peak MiB, under a cap of $(($(</sys/fs/cgroup/system.slice/crowdgaze.service/memory.max) >> 20))"
((peak < 200))

checking "with swap, and no cgroup to forbid it, none of the service can be pushed out"
group=/sys/fs/cgroup/system.slice/crowdgaze.service
fallocate -l 300M /swap && chmod 600 /swap && mkswap -q /swap && swapon /swap
echo max >$group/memory.swap.max
sleep 1000 &
echo $! >$group/cgroup.procs # unlocked, to show that the push works
echo 200M >$group/memory.reclaim 2>/dev/null || true # it cannot find that much
swapped() { awk '/VmSwap/ {print $2}' "/proc/$1/status"; }
echo "In swap: $(swapped "$pid") KiB of the service, $(swapped $!) KiB of an unlocked process beside it"
(($(swapped "$pid") == 0 && $(swapped $!) > 0))
kill $!
swapoff /swap

checking "the installer's user may lock memory too"
locks() { as_pi /opt/crowdgaze/current/bin/python -c 'from crowdgaze.system import resources; print(resources.keep_out_of_swap())'; }
# The container that ran the installer may have had no right to lift the limit, so that step is done again here.
(
    eval "$(sed -n '/^LIMITS=/p; /^run()/p; /^allow_locked_memory()/,/^}/p' $CLONE/systemd/install.sh)"
    dry_run=false reader=pi allow_locked_memory
)
[[ $(locks) == True ]]

checking "a capture that never returns: the camera is reopened, with no restart"
said_times() { (($(journalctl --boot --unit crowdgaze | grep -c "$1" || true) >= $2)); }
handles=()
for round in 1 2 3; do
    touch /run/stall-camera
    within 120 said_times "gave no frame" $round
    rm /run/stall-camera
    within 120 said_times "picamera is giving frames" $round
    handles+=("$(find "/proc/$pid/fd" -type l | wc -l)")
done
echo "File handles after each: ${handles[*]}"
((handles[2] <= handles[0] + 1))
keeps_logging 300
[[ $(unit MainPID) == "$pid" && $(unit NRestarts) == "$restarts" ]]

checking "a camera whose device comes late is found, by a restart"
mv /usr/share/libcamera/pipeline/virtual{,.away}
systemctl restart crowdgaze
within 300 journal_has "no Pi camera was found"
mv /usr/share/libcamera/pipeline/virtual{.away,}
ln -s null /dev/media9
within 120 journal_has "media9 appeared late"
keeps_logging 300
rm /dev/media9

checking "without the DMA heap, the message names the device"
mkdir -p /run/systemd/system/crowdgaze.service.d
printf '%s\n' "[Service]" "DeviceAllow=" "DeviceAllow=char-media rw" >/run/systemd/system/crowdgaze.service.d/deny.conf
systemctl daemon-reload
systemctl stop crowdgaze
[[ $(unit Result) == success ]]
systemctl start crowdgaze
within 120 journal_has "no permission to open /dev/dma_heap/vidbuf_cached"
finish
