"""`export-model --video`: from a site's clips to a model, or to crops for labelling."""

from dataclasses import asdict
from pathlib import Path

from crowdgaze.config import load_config
from crowdgaze.config.site import View
from crowdgaze.direction.bundle import SHIPPED_MODEL, Bundle
from crowdgaze.direction.model import DirectionModel
from crowdgaze.errors import CrowdgazeError
from crowdgaze.sources.video import VideoFile
from crowdgaze.system.console import note
from crowdgaze_export.adapting.adaptation import adapt, label_walkers, require_enough
from crowdgaze_export.adapting.footage import Footage, read_clip, watch
from crowdgaze_export.adapting.sorting import save_crops
from crowdgaze_export.adapting.walkers import find_camera
from crowdgaze_export.training.saving import checked_bundle, model_pictures, write_bundle


def adapt_to_site(
    clips: list[Path], config_file: Path | None, folder: Path | None, crops: Path | None
) -> None:
    config = load_config(config_file)
    if crops and crops.exists() and any(crops.iterdir()):
        raise CrowdgazeError(f"{crops} is not empty: name a new folder, so that no corrections are lost")
    shipped = DirectionModel.load()
    footage = watch(map(read_clip, _distinct(clips)), shipped, config.masks)
    if crops:
        count = sum(save_crops(footage, crops).values())
        note(
            f"stored {count} pictures of people's heads in {crops}; move the wrong ones to the right "
            f"folders, then run: export-model {crops} -o DIR"
        )
    if folder:
        write_site_model(footage, config.view, shipped, folder)


def write_site_model(footage: Footage, view: View, shipped: DirectionModel, folder: Path) -> None:
    if not len(footage.poses):
        require_enough(0, 0, footage.seconds)
    camera = find_camera(footage, view.stated_field_of_view, view.tilt)
    walkers = label_walkers(footage, camera)
    note(
        f"learning from {walkers.seconds:.0f} s of steady walking by {walkers.people} people, for a camera "
        f"{camera.field_of_view:.0f} degrees wide and tilted {camera.tilt:.0f} degrees down"
    )
    trained, verdict = adapt(walkers, shipped)
    if verdict.is_better:
        source = checked_bundle(trained, walkers.examples)
        source.manifest["accuracy"]["site"] = asdict(verdict)
        write_bundle(source, folder, model_pictures(trained))
    else:
        write_bundle(Bundle.read(SHIPPED_MODEL), folder)
    print(f"{'mean error in degrees':42}{'shipped':>8}{'adapted':>9}")
    for name, old, new in (
        ("this site's walkers, kept out of training", verdict.shipped_on_site, verdict.adapted_on_site),
        ("other heads, facing every way", verdict.shipped_elsewhere, verdict.adapted_elsewhere),
    ):
        print(f"{name:42}{old:8.1f}{new:9.1f}")
    if verdict.is_better:
        print(f"The adapted model is better: wrote it to {folder}")
    else:
        print(f"The adapted model is not better: kept the shipped model, and copied it to {folder}")


def _distinct(clips: list[Path]) -> list[Path]:
    """Opens every clip before the long work. One given twice would be judged on what it trained on."""
    by_content: dict[str, Path] = {}
    for clip in clips:
        video = VideoFile(clip)
        video.open()
        fingerprint = video.fingerprint()
        video.close()
        if fingerprint in by_content:
            note(f"skipped {clip}: it is the same video as {by_content[fingerprint]}")
        by_content.setdefault(fingerprint, clip)
    return list(by_content.values())
