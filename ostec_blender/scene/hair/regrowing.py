"""Replacing a head's hair with what the engine grew on the scene's mesh."""

from bpy.types import Object

from ..blocks import object_mode
from ..duplicates import separate_hair
from ..proportions import adjust_new_hair
from ..reading import evaluated, pose_as_photo, readable
from ..result import Hairstyle
from ..spaces import read, read_attribute
from . import guides
from .objects import get_hair, grow_hair, remove_hair


def replace_hair(head: Object, hairstyle: Hairstyle | None, keep_groomed: bool) -> None:
    """`hairstyle` lies on the head as it is posed in the first photo. None leaves the head bald."""
    object_mode()
    separate_hair(head)  # the artist may have duplicated the head while the engine worked
    hair = get_hair(head)
    if keep_groomed and hair is not None and guides.is_groomed(hair.data):
        return
    if hairstyle is None:
        remove_hair(head)
        return
    hair = grow_hair(head, hairstyle)
    with readable(head, head) as (copy, bones):
        pose_as_photo(copy, bones, head, head.ostec.shots[0])
        mesh = evaluated(copy)
        posed = read(mesh.vertices, "co", 3)
        roots = guides.locate_roots(hair, head, mesh, posed)
        offsets = roots.interpolate_vertices(read_attribute(mesh, "rest_position") - posed)
    guides.move_guides(hair, head, offsets)
    adjust_new_hair(head)
    guides.attach_guides(hair, head)
