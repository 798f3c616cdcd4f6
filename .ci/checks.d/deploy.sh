shellcheck --external-sources --source-path=SCRIPTDIR --severity=warning systemd/install.sh rigs/*.sh rigs/guest/*.sh

# Bookworm has the oldest libraries that we support. The container mostly waits, so the two run side by side.
rigs/aarch64.sh bookworm &
emulated=$!
rigs/systemd.sh bookworm
wait $emulated
