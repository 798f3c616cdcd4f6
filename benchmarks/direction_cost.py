"""What a direction model costs the device: CPU time a head in a batch of six, and resident memory."""

import argparse
import ctypes
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from crowdgaze.crops import CROP_SIZE
from crowdgaze.direction import bundle
from crowdgaze.direction.descriptor import KlDescriptor, join
from crowdgaze.direction.model import DirectionModel
from crowdgaze.inference import Network
from crowdgaze.vision.detector import Detector

BATCH, ROUNDS = 6, 2000


def resident_mib() -> float:
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def ms_a_head(work: Callable[[], object]) -> float:
    began = time.process_time()
    for _ in range(ROUNDS):
        work()
    return 1000 * (time.process_time() - began) / ROUNDS / BATCH


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.direction_cost", description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=bundle.SHIPPED_MODEL)
    folder = parser.parse_args().model
    crops = np.random.default_rng(0).integers(256, size=(BATCH, CROP_SIZE, CROP_SIZE, 3), dtype=np.uint8)

    # onnxruntime's own start-up is paid for by the detector.
    detector = Detector()
    ctypes.CDLL(None).malloc_trim(0)
    before = resident_mib()
    model = DirectionModel.load(folder)
    model.decode(model.probabilities(crops))
    memory = resident_mib() - before
    del detector

    files = bundle.Bundle.read(folder).files
    embed = Network(files[bundle.EMBEDDING]) if bundle.EMBEDDING in files else lambda _: []
    kl, svm, outputs = KlDescriptor(model.templates), Network(files[bundle.SVM]), embed(crops)
    rest = ms_a_head(lambda: model.decode(svm(join(kl(crops), outputs))[0]))
    print(f"KL map, SVM and decoding  {rest:6.3f} ms a head")
    print(f"frozen network            {ms_a_head(lambda: embed(crops)):6.3f} ms a head")
    print(f"resident, whole model     {memory:6.1f} MiB")
    print(f"{bundle.SVM:26}{len(files[bundle.SVM]) / 2**20:6.2f} MiB")


if __name__ == "__main__":
    main()
