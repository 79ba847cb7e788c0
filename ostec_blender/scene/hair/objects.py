"""The hair object, a child of its head: growing it, replacing it, and reading and setting its controls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np
from bpy.types import Material, NodesModifier, Object
from mathutils import Matrix

from ..blocks import alive, make_single_user, new_object
from ..fit_space import estimate_fit_matrix, read_basis
from ..result import Hairstyle
from ..spaces import read_attribute
from ..transforms import invert, to_matrix
from . import cards, guides, shading
from .attributes import COLOR
from .modifier import CONTROLS, MIN_COLOR, ensure_modifier, find_modifier, get_input, set_inputs


def get_hair(head: Object) -> Object | None:
    """A duplicated head has its original's hair until `duplicates.separate_hair`."""
    hair = alive(head.ostec.hair)
    return hair if hair is not None and hair.type == "CURVES" else None


def get_modifier(head: Object) -> NodesModifier | None:
    hair = get_hair(head)
    return hair and find_modifier(hair)


def get_card_material(head: Object) -> Material | None:
    modifier = get_modifier(head)
    card_object = modifier and get_input(modifier, "card_object")
    return card_object and next(iter(card_object.data.materials), None)


def grow_hair(head: Object, hairstyle: Hairstyle) -> Object:
    """Give the head new guides and cards, not yet attached. Earlier hair keeps its object, material and controls."""
    hair, name = get_hair(head), f"{head.name} Hair"
    curves = guides.new_guides(name, hairstyle)
    if hair is None:
        hair = head.ostec.hair = new_object(name, curves, head.users_collection[0])
        curves.materials.append(shading.new_strand_material(f"{head.name} strands"))
        shading.use_strand_width(bpy.context.scene)
    else:
        previous = hair.data
        for material in previous.materials:
            curves.materials.append(material)
        hair.data = curves
        if not previous.users:
            bpy.data.hair_curves.remove(previous)
            curves.name = name
    modifier = ensure_modifier(hair)
    previous_cards, color = get_input(modifier, "card_object"), get_input(modifier, "color")
    photo_color = np.maximum(read_attribute(curves, COLOR).mean(0, float), MIN_COLOR).tolist()
    is_dyed = not np.allclose(color, get_input(modifier, "photo_color"))
    set_inputs(modifier, card_object=None, photo_color=photo_color)
    cards.remove_if_unused(previous_cards)
    set_inputs(modifier, card_object=cards.new_card_object(head.name, hairstyle))
    set_controls(head, color=color if is_dyed else photo_color)
    place_hair(hair, head)
    set_surface(hair, head)
    return hair


def remove_hair(head: Object) -> None:
    hair, modifier = get_hair(head), get_modifier(head)
    if hair is None:
        return
    card_object, blocks = modifier and get_input(modifier, "card_object"), [hair.data, *hair.data.materials]
    bpy.data.objects.remove(hair)
    for block in filter(None, blocks):
        if not block.users:
            bpy.data.batch_remove([block])
    cards.remove_if_unused(card_object)


def place_hair(hair: Object, head: Object) -> None:
    """Parent the hair to the head, with the guides where they were grown in its fit space."""
    matrix = estimate_fit_matrix(head) @ invert(guides.estimate_guide_matrix(hair.data))
    hair.parent, hair.matrix_parent_inverse, hair.matrix_basis = head, to_matrix(matrix), Matrix()


def set_surface(hair: Object, head: Object) -> None:
    """Assigning even an equal value would evaluate the head and the hair again, and every operator calls this."""
    make_single_user(hair)
    if hair.data.surface != head or not head.add_rest_position_attribute:
        hair.data.surface, head.add_rest_position_attribute = head, True
    if (modifier := find_modifier(hair)) and get_input(modifier, "surface") != head:
        set_inputs(modifier, surface=head)


def repair_attachment(head: Object) -> None:
    """Attach the guides again if their UV map was deleted or renamed."""
    hair = get_hair(head)
    if hair is None or head.mode == "EDIT" or hair.library or not guides.has_guides(hair.data):
        return
    if hair.data.surface == head and hair.data.surface_uv_map not in head.data.uv_layers:
        guides.attach_guides(hair, head)


@contextmanager
def follow_scalp(head: Object) -> Iterator[None]:
    """Move each guide by as much as the block moves the basis under its root."""
    hair = get_hair(head)
    if hair is None or not guides.has_guides(hair.data):
        yield
        return
    basis = read_basis(head.data)
    roots = guides.read_attached_roots(hair.data, head.data) or guides.locate_roots(hair, head, head.data, basis)
    yield
    guides.move_guides(hair, head, roots.interpolate_vertices(read_basis(head.data) - basis))


@contextmanager
def pause_hair(head: Object) -> Iterator[None]:
    """Make no strands during a block that evaluates the scene several times."""
    modifiers = [modifier for modifier in filter(None, [get_modifier(head)]) if modifier.show_viewport]
    for modifier in modifiers:
        modifier.show_viewport = False
    try:
        yield
    finally:
        for modifier in modifiers:
            modifier.show_viewport = True


def get_control(head: Object, name: str) -> Any:
    modifier = get_modifier(head)
    return CONTROLS[name].default if modifier is None else get_input(modifier, name)


def set_controls(head: Object, **values: Any) -> None:
    modifier = get_modifier(head)
    if modifier is None:
        return
    set_inputs(modifier, **values)
    if values.get("cards"):
        shading.raise_transparent_bounces(bpy.context.scene)
    slots = modifier.id_data.material_slots
    if "color" in values and slots and slots[0].material is not None:
        if slots[0].material.users > 1 + slots[0].material.use_fake_user:
            slots[0].material = slots[0].material.copy()
        slots[0].material.diffuse_color = values["color"]  # for Solid shading


def get_default_controls(modifier: NodesModifier) -> dict[str, Any]:
    """The values at which the hair is as in the photo."""
    defaults = {name: control.default for name, control in CONTROLS.items() if name != "cards"}
    return defaults | {"color": get_input(modifier, "photo_color")}
