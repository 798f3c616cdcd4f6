"""Real ClickHouse servers on loopback, for tests and benchmarks."""

import shutil
import urllib.request
from contextlib import ExitStack, contextmanager

from harness.processes import Process, free_port

PROGRAM = shutil.which("clickhouse-server") or shutil.which("clickhouse-server", path="/usr/sbin")
PASSWORD = "shard secret"

CONFIG = """<yandex>
  <logger><level>warning</level><log>{folder}/log</log><errorlog>{folder}/errors</errorlog></logger>
  <listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
  <path>{folder}/</path><tmp_path>{folder}/tmp/</tmp_path><users_config>users.xml</users_config>
  <mark_cache_size>67108864</mark_cache_size>
</yandex>"""
USERS = f"""<yandex>
  <profiles><default/></profiles><quotas><default/></quotas>
  <users><default><password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota></default></users>
</yandex>"""


class Shard(Process):
    def __init__(self, folder):
        folder.mkdir(parents=True)
        port = free_port()
        (folder / "config.xml").write_text(CONFIG.format(folder=folder, port=port))
        (folder / "users.xml").write_text(USERS)
        self.url = f"http://127.0.0.1:{port}"
        super().__init__([PROGRAM, f"--config-file={folder}/config.xml"], folder / "output", port)

    def query(self, sql):
        request = urllib.request.Request(
            self.url, sql.encode(), {"X-ClickHouse-User": "default", "X-ClickHouse-Key": PASSWORD}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
            return reply.read().decode().strip()


@contextmanager
def shards_for(store, folder):
    """Two for "clickhouse", and none for "sqlite"."""
    with ExitStack() as stack:
        yield [stack.enter_context(Shard(folder / name)) for name in "ab" if store == "clickhouse"]
