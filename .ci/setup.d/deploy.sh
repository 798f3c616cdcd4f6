# What the rigs in rigs/ need.
apt-get install -y -qq --no-install-recommends \
    mmdebstrap debian-archive-keyring apt-utils systemd-container qemu-user-static shellcheck
