# mypy: disable-error-code="valid-type"
"""What a .blend file keeps. These names and meanings are a stored format: see `heads.FORMAT`."""

import zlib
from collections.abc import Callable, Sequence
from collections.abc import Collection as Names
from dataclasses import Field, fields
from functools import partial
from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    IntVectorProperty,
    PointerProperty,
    StringProperty,
)
from bpy.types import Collection, Context, Image, Object, PropertyGroup

from ..client import Settings
from . import attachments, colors, duplicates, heads, mesh, pose, proportions
from .hair.modifier import CONTROLS
from .hair.objects import get_control, set_controls
from .images import is_portrait
from .sliders import SLIDERS

PATH_TYPES = {"file": "FILE_PATH", "folder": "DIR_PATH"}
LABELS = {"size": "Texture Resolution", "delight": "Remove Lighting"}  # of the settings whose name is not theirs


def make_label(name: str) -> str:
    return name.replace("_", " ").title()


def setting_property(setting: Field, options: set[str]) -> Any:
    rules, default = setting.metadata, setting.default
    common = {
        "name": LABELS.get(setting.name, make_label(setting.name)),
        "description": rules["help"],
        "options": options,
    }
    if "choices" in rules:
        # A file stores the number, which must not change when a release adds a choice.
        items = [(item, item.title(), "", zlib.crc32(item.encode()) % 2**24) for item in rules["choices"]]
        return EnumProperty(items=items, default=default, **common)
    if isinstance(default, str):
        return StringProperty(default=default, subtype=PATH_TYPES.get(rules.get("path", ""), "NONE"), **common)
    limits = {"min": rules["low"], "max": rules["high"]} if "low" in rules else {}
    kinds: dict[type, Any] = {bool: BoolProperty, int: IntProperty, float: FloatProperty}
    return kinds[type(default)](default=default, **limits, **common)


def settings_mixin(options: set[str]) -> Any:
    """A base class with one Blender property for each of the engine's settings."""
    annotations = {setting.name: setting_property(setting, options) for setting in fields(Settings)}
    return type("SettingsMixin", (), {"__annotations__": annotations})


def settings_from(stored: PropertyGroup, given: Any, names: Names[str]) -> Settings:
    """The scene's settings, but for those `names` that an operator was `given`."""
    values: dict[str, Any] = {}
    for setting in fields(Settings):
        value = getattr(given if setting.name in names else stored, setting.name)
        if "path" in setting.metadata:
            value = value and bpy.path.abspath(value)
        # Blender keeps floats in single precision, and 0.7 must mean what it does on the command line.
        values[setting.name] = float(f"{value:.6g}") if isinstance(value, float) else value
    return Settings(**values)


class OstecSettings(settings_mixin(set()), PropertyGroup):  # type: ignore[misc]
    pass


class OstecPin(PropertyGroup):
    landmark: IntProperty(min=0, max=67)
    position: FloatVectorProperty(size=2)  # pixels of the upright photo


class OstecDab(PropertyGroup):
    dab: FloatVectorProperty(size=4)


class OstecKeySize(PropertyGroup):
    size: FloatProperty()  # as the fit made it, which tells whether the artist has changed the key


class OstecShot(PropertyGroup):
    photo: PointerProperty(type=Image, name="Photo")
    upright: PointerProperty(type=Image)  # to show in its place, where Blender cannot open or turn the photo
    is_measured: BoolProperty()  # whether the engine has said if the photo needs `upright`
    photo_digest: StringProperty()  # SHA-256 of the file that was fitted
    size: IntVectorProperty(size=2)
    camera: PointerProperty(type=Object)
    pins: CollectionProperty(type=OstecPin)
    dabs: CollectionProperty(type=OstecDab)
    imported_mask: StringProperty()  # under the dabs, as an encoded array
    fitted_pins: StringProperty()
    landmarks: StringProperty(default="[]")  # JSON
    expression: StringProperty(default="{}")  # JSON
    neck: FloatVectorProperty(size=3, subtype="XYZ")


def switch(name: str, description: str, default: bool, update: Any) -> Any:
    return BoolProperty(
        name=name, description=description, default=default, options=set(), update=lambda self, _: update(self.id_data)
    )


def outdate_texture(record: PropertyGroup, context: Context) -> None:
    record.texture_is_current = False


def control_property(name: str, **options: Any) -> Any:
    control = CONTROLS[name]
    kinds: dict[str, Any] = {"Float": FloatProperty, "Int": IntProperty, "Bool": BoolProperty}
    kinds["Color"] = partial(FloatVectorProperty, size=4, subtype="COLOR")
    common = {"name": control.label, "description": control.description, "default": control.default}
    return kinds[control.socket_type](**common, **control.limits, **options)


def forward_control(name: str) -> Any:
    """A property that stores nothing, and reads and writes the input of the hair's modifier."""

    def set_value(group: PropertyGroup, value: Any) -> None:
        duplicates.separate_hair(group.id_data)
        set_controls(group.id_data, **{name: value})

    return control_property(name, options=set(), get=lambda group: get_control(group.id_data, name), set=set_value)


class OstecHairControls(PropertyGroup):
    __annotations__ = {name: forward_control(name) for name in CONTROLS}


def describe_appearance(make: Callable[..., Any], name: str, description: str, **options: Any) -> dict[str, Any]:
    return {name: partial(make, name=make_label(name), description=description, **options)}


color_property = partial(FloatVectorProperty, subtype="COLOR", min=0, max=1)
size_property = partial(FloatProperty, default=1, min=0.1, max=10, soft_min=0.6, soft_max=1.2)
APPEARANCE_PROPERTIES = {
    **describe_appearance(
        color_property, "skin_tone", "The color of the nose and cheeks. The rest of the skin follows"
    ),
    **describe_appearance(color_property, "iris_color", "The mean color of both irises"),
    **describe_appearance(
        BoolProperty, "eyelashes", "Lashes, lid shadows and tear line, built from the lids as they are"
    ),
    **describe_appearance(size_property, "head_size", "The scale of the whole head. 1 is an adult, and 0.7 an infant"),
}
for slider_name, slider in SLIDERS.items():
    APPEARANCE_PROPERTIES |= describe_appearance(FloatProperty, slider_name, slider.description, min=-1, max=1)


def forward_appearance(name: str, get_value: Callable[[Object], Any], set_value: Callable[[Object, Any], None]) -> Any:
    """A property that stores nothing, and reads and changes the head."""
    accessors = {"get": lambda group: get_value(group.id_data), "set": lambda group, x: set_value(group.id_data, x)}
    return APPEARANCE_PROPERTIES[name](options=set(), **accessors)


def forward_color(name: str, get_color: Callable[[Object], Sequence[float]]) -> Any:
    return forward_appearance(name, get_color, lambda head, color: colors.set_color(head, name, color))


def forward_slider(name: str) -> Any:
    return forward_appearance(
        name,
        lambda head: proportions.get_values(head).get(name, 0.0),
        lambda head, value: heads.set_proportions(head, proportions.get_values(head) | {name: value}),
    )


class OstecAppearance(PropertyGroup):
    __annotations__ = {
        "skin_tone": forward_color("skin_tone", colors.get_skin_tone),
        "iris_color": forward_color("iris_color", colors.get_iris_color),
        "eyelashes": forward_appearance(
            "eyelashes", lambda x: bool(attachments.find_attachments(x)), heads.set_eyelashes
        ),
        "head_size": forward_appearance("head_size", proportions.get_size, heads.set_size),
        **{name: forward_slider(name) for name in SLIDERS},
    }


class OstecHead(PropertyGroup):
    format: IntProperty()
    rig: PointerProperty(type=Object)
    views: PointerProperty(type=Collection)
    hair: PointerProperty(type=Object)
    hair_controls: PointerProperty(type=OstecHairControls)
    appearance: PointerProperty(type=OstecAppearance)
    # Linear; they count only while they are set.
    skin_tone: FloatVectorProperty()
    iris_color: FloatVectorProperty()
    eyelashes: PointerProperty(type=Object)  # by which a duplicate knows that its original has them
    eyelash_image: PointerProperty(type=Image)
    shots: CollectionProperty(type=OstecShot)
    shot_index: IntProperty(name="Photo", min=0, options=set(), update=lambda self, _: pose.update_pose(self.id_data))
    face: IntProperty()
    faces: StringProperty(default="[]")  # JSON
    key_sizes: CollectionProperty(type=OstecKeySize)
    neutral: StringProperty()  # the last fit's vertices in fit space, as an encoded array
    neck_pivot: FloatVectorProperty(size=3, default=(0, 0.005, -0.07))  # in fit space; the default is release 0.4.0's
    # JSON: the shape key values and bone matrices that were last set from a photo. Any difference is the artist's.
    shown_expression: StringProperty(default="{}")
    shown_neck: StringProperty(default="{}")
    texture_is_current: BoolProperty()
    redos: IntProperty()  # counted, so that each has another seed
    own_mesh: PointerProperty(
        type=Object,
        name="Target Mesh",
        description="A mesh of yours, lined up with this head, to texture and export in its place",
        poll=lambda self, obj: obj.type == "MESH" and obj != self.id_data,
        update=outdate_texture,
    )
    expression: switch("Use Photo Expression", "Set the shape keys as in the photo", True, pose.show_expression)
    neck: switch("Use Photo Pose", "Turn the shoulders as in the photo", True, pose.show_neck)
    crop: switch("Crop at Neck", "Hide the shoulders", False, lambda head: mesh.set_crop(head, head.ostec.crop))
    tint: switch("Highlight Generated Skin", "Show in blue what no photo saw", False, heads.show_tint)

    @property
    def shot(self) -> PropertyGroup:
        return self.shots[min(self.shot_index, len(self.shots) - 1)]


def leave_head(record: PropertyGroup, context: Context) -> None:
    """Choosing a portrait turns the panel from the active head to that portrait."""
    active = context.view_layer.objects.active
    if record.photo is not None and active is not None and active.mode == "OBJECT":
        context.view_layer.objects.active = None


class OstecScene(PropertyGroup):
    photo: PointerProperty(type=Image, name="Portrait", poll=lambda _, image: is_portrait(image), update=leave_head)
    draft: PointerProperty(type=OstecShot)  # pins and mask for a portrait that has no head yet
    frontal: PointerProperty(type=Image)
    samples: IntProperty()  # random heads are counted, so that each has another seed
    report: StringProperty()  # the path of the last batch's report.json
    settings: PointerProperty(type=OstecSettings)


CLASSES = (
    OstecSettings,
    OstecPin,
    OstecDab,
    OstecKeySize,
    OstecShot,
    OstecHairControls,
    OstecAppearance,
    OstecHead,
    OstecScene,
)
