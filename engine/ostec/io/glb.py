"""head.glb: the scene of `build_scene` under a preset, in glTF 2.0, whose axes are head space's."""

from collections.abc import Mapping
from concurrent.futures import Future

import cv2
import numpy as np
from PIL import Image

from ..export.atlas import JPEG_QUALITY
from ..export.document import Document, Json
from ..export.gltf import encode_scene
from ..export.presets import PRESETS, apply_preset, list_materials
from ..export.records import Material, Scene
from .encoding import encode_jpeg, encode_png


def encode_glb(
    scene: Scene, preset_name: str, images: Mapping[str, np.ndarray], pngs: Mapping[str, Future[bytes]]
) -> bytes:
    """An image that the preset does not change is embedded as it is in `pngs`."""
    preset, document = PRESETS[preset_name], Document()
    texture_indices: dict[str, int] = {}

    def read_texture(name: str, size: int) -> np.ndarray:
        pixels = cv2.resize(images[name], (size, size), interpolation=cv2.INTER_AREA)
        return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels

    def add_texture(material: Material, kind: str) -> Json:
        image = material.maps[kind]
        name = image if isinstance(image, str) else f"{material.name}_{kind}"
        if name not in texture_indices:
            if isinstance(image, str):
                source = document.add_image(name, pngs[name].result(), "image/png")
            elif preset.has_atlas:
                source = document.add_image(
                    name, encode_jpeg(Image.fromarray(image), quality=JPEG_QUALITY), "image/jpeg"
                )
            else:
                source = document.add_image(name, encode_png(image), "image/png")
            texture_indices[name] = document.add("textures", {"source": source})
        return {"index": texture_indices[name]}

    def add_material(material: Material) -> int:
        surface = {"baseColorTexture": add_texture(material, "color"), "roughnessFactor": material.roughness}
        if "roughness" in material.maps:  # it is read from green, and metal from blue, so a grey map serves
            surface["metallicRoughnessTexture"] = add_texture(material, "roughness")
        properties = {"name": material.name, "pbrMetallicRoughness": surface | {"metallicFactor": 0}}
        properties |= {"normalTexture": add_texture(material, "normal")} if "normal" in material.maps else {}
        properties |= material.source
        for extension in properties.get("extensions", ()):
            document.use_extension(extension)
        return document.add("materials", properties)

    scene = apply_preset(scene, preset, read_texture)
    return encode_scene(
        scene, preset, document, {material: add_material(material) for material in list_materials(scene)}
    )
