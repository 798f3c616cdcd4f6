"""The service's log and uploader, fed by a made-up crowd: `busy_device CONFIG LAST_SEQ POSES_A_SECOND`."""

import sys
import time
from pathlib import Path

from crowdgaze.config import load_config
from crowdgaze.log.writer import LogWriter
from crowdgaze.service.status import read_status
from crowdgaze.times import now_ms
from crowdgaze.upload.uploader import BackgroundUpload
from harness.fleet import crowd

PEOPLE = 25
LONGEST_LIFE_SECONDS = 600


def main(config_path, last_seq, rate):
    config = load_config(Path(config_path))
    with LogWriter(config.log.path) as writer:
        BackgroundUpload(config, read_status).start()
        writer.begin_run("crowd", (640, 480), now_ms(), live=True)
        frames = -((writer.reader.last_seq() - int(last_seq)) // PEOPLE)
        for sighting in crowd(frames, PEOPLE, seed=now_ms()):
            writer.add(sighting)
            if writer.waiting >= 500:
                time.sleep(writer.waiting / int(rate))
                writer.commit()
        writer.commit()
        time.sleep(LONGEST_LIFE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
