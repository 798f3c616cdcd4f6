"""Reads a rigged avatar. Units are metres, with +Y up, the face towards +Z and the left hand at +X."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from pygltflib import GLTF2

# The bones that get posed, each after its parent. Every other bone follows the nearest of these.
PARENTS = {"Hips": "", "Spine1": "Hips", "Neck": "Spine1", "Head": "Neck"} | {
    side + bone: parent if parent in ("Hips", "Spine1") else side + parent
    for side in ("Left", "Right")
    for bone, parent in (("Arm", "Spine1"), ("ForeArm", "Arm"), ("UpLeg", "Hips"), ("Leg", "UpLeg"))
}
BONES = list(PARENTS)
TEXTURE_SIDE = 256
_COMPONENTS = {5121: np.uint8, 5123: np.uint16, 5125: np.uint32, 5126: np.float32}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


@dataclass
class Mesh:
    """A vertex's colour is `texel * gain + paint`, in BGR from 0 to 1."""

    points: np.ndarray
    normals: np.ndarray
    texels: np.ndarray  # (column, row) in the avatar's texture
    bones: np.ndarray  # four indices into BONES for each vertex
    weights: np.ndarray
    gain: np.ndarray
    paint: np.ndarray
    triangles: np.ndarray

    def weight_of(self, *names: str) -> np.ndarray:
        return (self.weights * np.isin(self.bones, [BONES.index(name) for name in names])).sum(axis=1)

    def above(self, height: float) -> "Mesh":
        """The part above a height, which is quicker to draw."""
        kept = self.points[:, 1] > height
        triangles = (np.cumsum(kept, dtype=np.int32) - 1)[self.triangles[kept[self.triangles].all(axis=1)]]
        columns = {f.name: getattr(self, f.name)[kept] for f in fields(self) if f.name != "triangles"}
        return Mesh(**columns, triangles=triangles)


def join(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(mesh.points) for mesh in meshes[:-1]])
    columns = {f.name: np.concatenate([getattr(mesh, f.name) for mesh in meshes]) for f in fields(Mesh)}
    columns["triangles"] = np.concatenate([m.triangles + at for m, at in zip(meshes, starts, strict=True)])
    for name, column in columns.items():
        columns[name] = column.astype(np.int32 if name in ("bones", "triangles") else np.float32)
    return Mesh(**columns)


@dataclass(frozen=True)
class Avatar:
    name: str
    body: Mesh
    wig: Mesh | None
    texture: np.ndarray
    joints: dict[str, np.ndarray]

    @property
    def eyes(self) -> np.ndarray:
        return (self.joints["LeftEye"] + self.joints["RightEye"]) / 2


def avatar_files(folder: Path, kept_out: bool) -> list[Path]:
    """Every fourth avatar is kept out of training, so that tests see strangers."""
    files = sorted(folder.glob("*.glb"))
    return [file for index, file in enumerate(files) if (index % 4 == 2) == kept_out]


@cache
def load_avatar(path: Path) -> Avatar:
    gltf = GLTF2().load(str(path))
    blob = gltf.binary_blob()

    def array(index: int) -> np.ndarray:
        accessor = gltf.accessors[index]
        start = gltf.bufferViews[accessor.bufferView].byteOffset + accessor.byteOffset
        count = accessor.count * _WIDTHS[accessor.type]
        return np.frombuffer(blob, _COMPONENTS[accessor.componentType], count, start).reshape(
            accessor.count, -1
        )

    def picture(index: int) -> np.ndarray:
        view = gltf.bufferViews[gltf.images[gltf.textures[index].source].bufferView]
        image = cv2.imdecode(
            np.frombuffer(blob, np.uint8, view.byteLength, view.byteOffset), cv2.IMREAD_COLOR
        )
        assert image is not None
        return cv2.resize(image, (TEXTURE_SIDE, TEXTURE_SIDE), interpolation=cv2.INTER_AREA)

    parent_of = {child: index for index, node in enumerate(gltf.nodes) for child in node.children}

    def posed_bone(node: int) -> int:
        while gltf.nodes[node].name not in BONES and node in parent_of:
            node = parent_of[node]
        return BONES.index(gltf.nodes[node].name) if gltf.nodes[node].name in BONES else 0

    skin = gltf.skins[0]
    bone_of_joint = np.array([posed_bone(node) for node in skin.joints])
    rest = np.linalg.inv(array(skin.inverseBindMatrices).reshape(-1, 4, 4))[:, 3, :3]
    meshes = {}
    for mesh in gltf.meshes:
        (primitive,) = mesh.primitives
        vertex = primitive.attributes
        points = array(vertex.POSITION)
        texels = array(vertex.TEXCOORD_0).clip(0, 0.999) + np.array([primitive.material, 0])
        meshes[mesh.name] = Mesh(
            points,
            array(vertex.NORMAL),
            texels * TEXTURE_SIDE,
            bone_of_joint[array(vertex.JOINTS_0)],
            array(vertex.WEIGHTS_0),
            np.ones_like(points),
            np.zeros_like(points),
            array(primitive.indices).reshape(-1, 3).astype(np.int32),
        )
    wig = meshes.pop("h_wig", None)
    texture = np.hstack([picture(m.pbrMetallicRoughness.baseColorTexture.index) for m in gltf.materials])
    joints = {gltf.nodes[node].name: place for node, place in zip(skin.joints, rest, strict=True)}
    return Avatar(path.stem, join(list(meshes.values())), wig, texture.astype(np.float32) / 255, joints)
