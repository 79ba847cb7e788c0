"""The mesh from which the modifier makes the cards. Its object is in no collection."""

import bpy
import numpy as np
from bpy.types import Object

from .. import materials
from ..images import retire
from ..mesh import new_smooth_mesh
from ..result import Hairstyle
from ..spaces import blender_from_head, write_attribute
from .attributes import FRACTION, GUIDE, NORMAL, OFFSET
from .shading import new_card_material


def new_card_object(owner: str, hairstyle: Hairstyle) -> Object:
    arrays = hairstyle.arrays
    points, vertices = blender_from_head(arrays["points"]), blender_from_head(arrays["card_vertices"])
    guides, fractions, quads = arrays["card_guides"], arrays["card_fractions"], arrays["card_quads"]
    mesh = new_smooth_mesh(f"{owner} Card Template", vertices, np.full(len(quads), 4), quads, arrays["card_uvs"][quads])
    index = fractions * (points.shape[1] - 1)
    lower = np.minimum(index.astype(int), points.shape[1] - 2)
    start, end = points[guides, lower], points[guides, lower + 1]
    write_attribute(mesh, OFFSET, "FLOAT_VECTOR", "POINT", vertices - start - (end - start) * (index - lower)[:, None])
    write_attribute(mesh, NORMAL, "FLOAT_VECTOR", "POINT", blender_from_head(arrays["card_normals"]))
    write_attribute(mesh, GUIDE, "INT", "POINT", guides + 1)
    write_attribute(mesh, FRACTION, "FLOAT", "POINT", fractions)
    mesh.materials.append(new_card_material(owner, hairstyle.maps, mesh.uv_layers[0].name))
    obj = bpy.data.objects.new(mesh.name, mesh)
    obj.hide_viewport = obj.hide_render = True  # Append links every object into the scene
    return obj


def remove_if_unused(card_object: Object | None) -> None:
    """With its mesh, material and atlas, except an atlas that the artist has painted on."""
    if card_object is None or card_object.users:
        return
    card_materials = [material for material in card_object.data.materials if material]
    images = [node.image for material in card_materials for _, node in materials.texture_nodes(material)]
    for block in (card_object, card_object.data, *card_materials):
        if not block.users:
            bpy.data.batch_remove([block])
    for image in images:
        retire(image)
