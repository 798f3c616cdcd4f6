from crowdgaze.log.files import FileIndex
from crowdgaze.log.reader import LogReader


def discard_partial_runs(log: LogReader, fingerprint: str, _: object) -> bool:
    if file := FileIndex(log).find(fingerprint):
        FileIndex(log).discard(file)
    return bool(file)
