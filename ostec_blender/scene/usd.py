"""Giving the head and its hair cards the same blend shape names in USD.

Blender's exporter makes the names unique within a skeleton, so `jawOpen` would move the jaw and `jawOpen2` the beard.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import bpy


def merge_blend_shape_names(stage: Any) -> None:
    """Name each blend shape of a `pxr.Usd.Stage` after its target prim, and keep one weight for each name."""
    prims = list(stage.Traverse())
    names: dict[str, str] = {}
    for prim in prims:
        if (attribute := prim.GetAttribute("skel:blendShapes")) and (tokens := attribute.Get()):
            targets = [path.name for path in prim.GetRelationship("skel:blendShapeTargets").GetTargets()]
            names.update(zip(tokens, targets, strict=True))
            attribute.Set(targets)
    for prim in prims:
        tokens, weights = prim.GetAttribute("blendShapes"), prim.GetAttribute("blendShapeWeights")
        if prim.GetTypeName() == "SkelAnimation" and tokens.Get():
            columns = {names.get(token, token): column for column, token in enumerate(tokens.Get())}
            tokens.Set(list(columns))
            for time in [(), *((sample,) for sample in weights.GetTimeSamples())]:
                if values := weights.Get(*time):
                    weights.Set([values[column] for column in columns.values()], *time)


@contextmanager
def share_blend_shape_names() -> Iterator[None]:
    """Applies to the USD exports inside the block. It does nothing in a build of Blender without `pxr`."""
    if hasattr(bpy.utils, "expose_bundled_modules"):  # since Blender 4.4; the bpy module hides `pxr` until then
        bpy.utils.expose_bundled_modules()
    if find_spec("pxr") is None:
        yield
        return

    class BlendShapeHook(bpy.types.USDHook):
        bl_idname, bl_label = "ostec_blend_shapes", "OSTeC Blend Shapes"

        @staticmethod
        def on_export(export_context: Any) -> bool:
            merge_blend_shape_names(export_context.get_stage())
            return True

    bpy.utils.register_class(BlendShapeHook)
    try:
        yield
    finally:
        bpy.utils.unregister_class(BlendShapeHook)
