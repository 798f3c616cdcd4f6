# A real RTSP server, and a file system to fill and to cut the power to.
apt-get install -y -qq --no-install-recommends e2fsprogs
if ! command -v mediamtx >/dev/null; then
    micromamba create -y -q -p /opt/mediamtx -c conda-forge mediamtx
    ln -sf /opt/mediamtx/bin/mediamtx /usr/local/bin/mediamtx
fi
