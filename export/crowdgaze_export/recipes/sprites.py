"""Renders the avatars once, as cut-outs that training then lays over backgrounds."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crowdgaze_export.recipes.cutouts import Cutout
from crowdgaze_export.render.avatar import avatar_files, load_avatar
from crowdgaze_export.render.likeness import make_lifelike
from crowdgaze_export.render.posture import Posture, random_posture
from crowdgaze_export.render.raster import draw_figure, random_light
from crowdgaze_export.render.wardrobe import as_child, dress, skin_colour, with_headscarf, with_pram

PATCH, PATCH_HEAD = 52, 30  # a square around a head, and the head's size in it
_BODY, _BODY_HEAD = (180, 200), (90, 30, 20)
# Real cut-outs have mostly black hair, so renders bring the fair, grey and white.
_EVERY_HAIR = (0.16, 0.14, 0.14, 0.06, 0.13, 0.13, 0.13, 0.11)


def _elevation(rng: np.random.Generator) -> float:
    return rng.uniform(-8, 28) if rng.random() < 0.8 else rng.uniform(28, 55)


def _craning(rng: np.random.Generator) -> Posture:
    """Now and then a head goes as far as a neck allows: up at a sign, down at a phone, or over a shoulder."""
    posture = random_posture(rng)
    if rng.random() < 0.25:
        posture = replace(posture, nod=rng.uniform(-45, 35), body=posture.head + rng.uniform(-105, 105))
    return posture


def head_sprites(
    data: Path, count: int, seed: int, kept_out: bool = False, from_above: bool = False
) -> dict[str, np.ndarray]:
    """`sprites`, with the `angles` and the names of the `avatars` that they show."""
    rng = np.random.default_rng(seed)
    avatars = [load_avatar(file) for file in avatar_files(data / "avatars", kept_out)]
    if not kept_out:  # long hair hides the cues, so the women get half as many renders again
        avatars = 2 * avatars + [avatar for avatar in avatars if "_F_" in avatar.name]
    sprites, angles, names = np.empty((count, PATCH, PATCH, 4), np.uint8), np.empty(count), []
    for index in range(count):
        if index % 8 == 0:
            avatar = avatars[index // 8 % len(avatars)]
            # Few avatars have dark skin, which differs least from hair, so some lighter ones are darkened.
            darken = not kept_out and rng.random() < 0.25
            skin_gain = min(rng.uniform(0.18, 0.35) / skin_colour(avatar).mean(), 1) if darken else 1
            figure = dress(avatar, rng, skin_gain)
            figure = replace(figure, mesh=figure.mesh.above(1.25))
            if not from_above or rng.random() < 0.5:
                figure = make_lifelike(figure, rng)
        posture = random_posture(rng) if from_above else _craning(rng)
        light = replace(random_light(rng), casts_shadows=rng.random() < 0.6)
        elevation = rng.uniform(25, 62) if from_above else _elevation(rng)
        head = (PATCH / 2, PATCH / 2, PATCH_HEAD)
        sprites[index] = draw_figure(figure, posture, light, elevation, head, (PATCH, PATCH))
        angles[index] = posture.head
        names.append(figure.avatar.name)
    return {"sprites": sprites, "angles": angles, "avatars": np.array(names)}


def body_sprites(data: Path, count: int, seed: int) -> list[Cutout]:
    """Whole people for the detector, in order of elevation."""
    rng = np.random.default_rng(seed)
    avatars = [load_avatar(file) for file in avatar_files(data / "avatars", kept_out=False)]
    cutouts = []
    for index, elevation in enumerate(rng.permutation(np.linspace(-5, 62, count))):
        if index % 4 == 0:
            figure = dress(avatars[index // 4 % len(avatars)], rng, rng.uniform(0.6, 1.15), _EVERY_HAIR)
            for change, share in ((with_headscarf, 0.05), (as_child, 0.1), (with_pram, 0.05)):
                figure = change(figure, rng) if rng.random() < share else figure
        posture = random_posture(rng)
        posture = replace(posture, body=posture.head + rng.normal(0, 25), nod=rng.normal(8, 16))
        if rng.random() < 0.12:
            posture = replace(posture, sitting=rng.uniform(70, 95), stride=3, lean=rng.normal(8, 14))
        elif rng.random() < 0.12:  # old, or bent over a counter
            posture = replace(posture, lean=rng.uniform(12, 45), nod=rng.uniform(5, 45))
        sprite = draw_figure(figure, posture, random_light(rng), elevation, _BODY_HEAD, _BODY)
        cutouts.append(Cutout.trimmed(sprite, np.array(_BODY_HEAD, float), elevation))
    return sorted(cutouts, key=lambda cutout: cutout.elevation)
