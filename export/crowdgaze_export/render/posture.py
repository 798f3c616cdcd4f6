"""Poses a figure's bones."""

from dataclasses import dataclass

import numpy as np

from crowdgaze_export.render.avatar import BONES, PARENTS, Avatar

X, Y, Z = range(3)


@dataclass(frozen=True)
class Posture:
    """Degrees throughout. `body` and `head` are both measured from the line to the camera."""

    body: float
    head: float
    nod: float = 0  # down
    roll: float = 0
    lean: float = 0  # forwards
    phase: float = 0  # of the walking cycle
    stride: float = 0  # the legs' swing
    elbows: tuple[float, float] = (15, 15)
    reach: tuple[float, float] = (0, 0)  # the arms' lift, forwards
    sitting: float = 0  # the thighs' lift


def rotation(axis: int, degrees: float) -> np.ndarray:
    matrix, first, second = np.eye(3), (axis + 1) % 3, (axis + 2) % 3
    matrix[first, first] = matrix[second, second] = np.cos(np.radians(degrees))
    matrix[second, first] = np.sin(np.radians(degrees))
    matrix[first, second] = -matrix[second, first]
    return matrix


def bone_transforms(avatar: Avatar, posture: Posture) -> np.ndarray:
    """A 3x4 matrix for each of BONES, from the rest pose to the posture."""
    hips = rotation(Y, posture.body)
    chest = hips @ rotation(X, posture.lean)
    twist = (posture.head - posture.body + 180) % 360 - 180
    turns = {
        "Hips": hips,
        "Spine1": chest,
        "Neck": rotation(Y, posture.body + twist / 2) @ rotation(X, posture.lean + posture.nod / 2),
        "Head": rotation(Y, posture.head) @ rotation(X, posture.nod) @ rotation(Z, posture.roll),
    }
    for side, sign, elbow, reach in zip(
        ("Left", "Right"), (1, -1), posture.elbows, posture.reach, strict=True
    ):
        swing = sign * posture.stride * np.sin(np.radians(posture.phase))
        knee = posture.stride * 1.6 * max(0, sign * np.cos(np.radians(posture.phase + 30)))
        lowered = rotation(Z, -sign * 78)
        turns[side + "Arm"] = chest @ rotation(X, 0.7 * swing - reach) @ lowered
        turns[side + "ForeArm"] = chest @ rotation(X, 0.7 * swing - reach - elbow) @ lowered
        turns[side + "UpLeg"] = hips @ rotation(X, -swing - posture.sitting)
        turns[side + "Leg"] = hips @ rotation(X, knee - swing)
    transforms = np.zeros((len(BONES), 3, 4))
    for index, bone in enumerate(BONES):
        joint = avatar.joints[bone]
        moved = transforms[BONES.index(PARENTS[bone])] @ np.append(joint, 1) if PARENTS[bone] else joint
        transforms[index] = np.column_stack([turns[bone], moved - turns[bone] @ joint])
    return transforms


def random_posture(rng: np.random.Generator) -> Posture:
    """The head often faces well away from the body, so that the body tells a network little."""
    head = rng.uniform(0, 360)
    twist = rng.normal(0, 18) if rng.random() < 0.5 else rng.uniform(-85, 85)
    elbows = np.where(rng.random(2) < 0.25, rng.uniform(40, 145, 2), rng.uniform(5, 35, 2))
    reach = (rng.random(2) < 0.1) * rng.uniform(0, 70, 2)
    return Posture(
        body=head - twist,
        head=head,
        nod=rng.normal(4, 14),
        roll=rng.normal(0, 6),
        lean=rng.normal(4, 6),
        phase=rng.uniform(0, 360),
        stride=rng.uniform(0, 28),
        elbows=(elbows[0], elbows[1]),
        reach=(reach[0], reach[1]),
    )
