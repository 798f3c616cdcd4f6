"""Starts, watches and ends real processes."""

import os
import socket
import subprocess
import time
from pathlib import Path


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def memory_mib(pid, field="VmRSS"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


class Process:
    """One that can be killed and started again. With a `port`, starting waits until it listens."""

    def __init__(self, command, output, port=None, folder=None):
        self.command, self.output, self.port = [str(part) for part in command], output, port
        self.folder, self.popen = folder, None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        with self.output.open("ab") as output:
            self.popen = subprocess.Popen(
                self.command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        if self.port:
            wait_for(self._is_listening)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def _is_listening(self):
        assert self.popen.poll() is None, self.output.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
