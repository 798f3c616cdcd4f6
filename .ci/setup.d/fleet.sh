# The collector's second store: Debian's old server for real, and the current engine embedded.
# The tests start their own servers, so the package's own is masked before it can start.
if [[ -d /run/systemd/system ]]; then systemctl mask clickhouse-server.service; fi
apt-get install -y -qq --no-install-recommends clickhouse-server openssl
pip install --quiet chdb
