"""The panels' drawing, which the bpy module never runs, checked against this Blender's own description of its API."""

from types import SimpleNamespace

import bpy
import pytest

from tests.blender import helpers as h

LAYOUT = bpy.types.UILayout.bl_rna


class Layout:
    """Takes only what Blender's UILayout does, and notes each label and button."""

    def __init__(self, shown):
        vars(self)["shown"] = shown

    def __setattr__(self, name, value):
        assert not LAYOUT.properties[name].is_readonly

    def __getattr__(self, name):
        parameters = LAYOUT.functions[name].parameters

        def call(*arguments, **options):
            assert set(options) <= set(parameters.keys()), name
            if "icon" in options:
                assert options["icon"] in parameters["icon"].enum_items
            if name in ("prop", "template_ID"):
                assert arguments[1] in arguments[0].bl_rna.properties
            if name == "operator":
                module, operator = arguments[0].split(".")
                rna = getattr(getattr(bpy.ops, module), operator).get_rna_type()
                self.shown.append(options.get("text", rna.name))
                return bpy.context.window_manager.operator_properties_last(arguments[0])
            self.shown.append(options.get("text", ""))
            return self

        return call


class Context:
    region, preferences = SimpleNamespace(width=280), SimpleNamespace(system=SimpleNamespace(ui_scale=1))

    def __getattr__(self, name):
        return getattr(bpy.context, name)


@pytest.fixture
def sidebar(addon):
    """All the words on the sidebar, with every section open."""

    def draw():
        shown, before = [], h.inventory()
        for panel in addon("ui.panels").CLASSES:
            if getattr(panel, "bl_space_type", "") == "VIEW_3D" and getattr(panel, "poll", bool)(Context()):
                panel.draw(SimpleNamespace(layout=Layout(shown)), Context())
        assert h.inventory() == before
        return " ".join(filter(None, shown))

    return draw


def test_the_sidebar_draws_at_every_step(sidebar, addon, fake_engine, result, monkeypatch):
    monkeypatch.delenv("OSTEC_PYTHON")
    assert sidebar().startswith("Step 1 of 5: Install Install Engine")
    fake_engine("crash")
    assert sidebar().startswith("Step 2 of 5: Portrait Choose Portrait")
    bpy.ops.ostec.choose_portrait(filepath=str(h.PHOTO))
    with pytest.raises(RuntimeError):
        bpy.ops.ostec.complete()
    assert sidebar().startswith("Step 3 of 5: Fit Make Head Fit Only The engine stopped with status 3. Try again.")
    fake_engine("copy", result)
    task = addon("session").start(addon("tasks").new_head(h.PHOTO, addon("client").Settings(), textured=True))
    assert sidebar().startswith("Starting Cancel")
    task.wait()
    bpy.ops.ostec.show(crop=True)
    assert sidebar().startswith("Step 5 of 5: Export Export") and "Neck Length" in sidebar()
    bpy.ops.ostec.paint_mask(position=(5, 5))
    bpy.context.object.ostec.faces = "[[0, 0, 9, 9], [9, 0, 12, 3]]"
    assert sidebar().startswith("Step 4 of 5: Texture Generate Texture") and "Face 0 Face 1 Refit" in sidebar()


def test_the_hair_panel_has_the_controls_or_offers_to_grow_hair(sidebar, head_with_hair):
    assert "Reset All Groom Regrow Hair" in sidebar() and "Grow Hair" not in sidebar()
    bpy.data.objects.remove(head_with_hair.ostec.hair)
    assert "Grow Hair" in sidebar() and "Groom" not in sidebar()


def test_the_animation_panel_offers_to_add_or_remove_the_look_target(sidebar, head):
    assert "Attach to Body Transfer Rig Import Capture Add Look Target" in sidebar()
    bpy.ops.ostec.add_look_target()
    assert "Import Capture Remove Look Target" in sidebar()


def test_the_preferences_draw(addon, monkeypatch):
    shown, preferences = [], addon("session").preferences()
    panel = SimpleNamespace(layout=Layout(shown), bl_rna=preferences.bl_rna)
    monkeypatch.delenv("OSTEC_PYTHON")
    type(preferences).draw(panel, Context())
    assert "not installed" in shown[0] and "Install Engine" in shown


def test_a_new_head_is_not_left_inside_the_cube_or_another_head(addon, result):
    bpy.ops.mesh.primitive_cube_add()
    for _ in range(2):
        bpy.ops.ostec.import_result(directory=str(result))
    addon("ui.viewport").show_head(bpy.context, bpy.context.object)
    bpy.context.view_layer.update()
    head = bpy.context.object
    assert [obj for obj in bpy.context.visible_objects if obj.type == "MESH" and obj.parent != head] == [head]
