"""Works the Appearance, Character, Animation and Export sections with the mouse, as drive.py does the others.

Usage: python -m tests.blender.window.drive_avatar BLENDER PICTURES_DIRECTORY

OSTEC_PYTHON must name the engine.
"""

import sys
import tempfile
from pathlib import Path

from tests.blender.window import drive
from tests.blender.window.drive import browse, finish, press
from tests.blender.window.screen import HEIGHT, blender_window

HEAD = "heads.current_head(C)"
# Rows of the sidebar from the top. The last four are for a head on a character, when Detach is shown.
SKIN_TONE, IRIS_COLOR, EYELASHES, HEAD_SIZE, JAW_WIDTH, RESET = 346, 369, 395, 421, 656, 746
ATTACH, TRANSFER, DETACH, IMPORT_CAPTURE, LOOK_TARGET, FULL_EXPORT = 424, 444, 470, 534, 560, 623
ROW_HEIGHT = 26


def adjust_appearance(screen, pictures):
    appearance = f"{HEAD}.ostec.appearance"
    press(screen, drive.APPEARANCE)
    screen.shoot(pictures / "blender-appearance.png", "-crop", "262x462+774+302", "+repage")
    for row, name in ((SKIN_TONE, "skin_tone"), (IRIS_COLOR, "iris_color")):
        screen.click(960, HEIGHT - row)
        screen.click(950, HEIGHT - row + 275)  # green, in the picker's wheel
        screen.do("key", "Return")
        red, green, _ = screen.ask(f"{appearance}.{name}")
        assert green > 2 * red, name
    for row, name, default in ((JAW_WIDTH, "jaw_width", 0), (HEAD_SIZE, "head_size", 1)):
        screen.drag(*((x, HEIGHT - row) for x in (900, 912, 930)))
        assert screen.ask(f"{appearance}.{name}") > default + 0.01, name
    for is_shown in (False, True):
        screen.click(789, HEIGHT - EYELASHES)
        assert screen.ask(f"{appearance}.eyelashes") == is_shown
    press(screen, RESET)
    assert screen.ask(f"{appearance}.jaw_width, round({appearance}.head_size, 4)") == [0, 1]
    press(screen, drive.APPEARANCE)


def run_dialog(screen, row, picture=None):
    press(screen, row)
    if picture:
        screen.shoot(picture, "-crop", "326x188+613+376", "+repage")
    screen.do("key", "Return")
    assert screen.ask("session.busy()"), "the job must not block Blender"
    finish(screen, "EXPORT")
    screen.ask("setattr(C.space_data.shading, 'type', 'SOLID')")  # EEVEE is slow without a GPU
    screen.move(400, 400)


def attach_and_animate(screen, pictures):
    screen.ask("len(characters.make_body('mixamo'))")
    run_dialog(screen, ATTACH, pictures / "blender-attach.png")
    assert screen.ask(f"{HEAD}.find_armature().name") == "Skeleton"
    screen.shoot(pictures / "blender-character.png", "-crop", "262x200+774+380", "+repage")
    press(screen, IMPORT_CAPTURE)
    browse(screen, screen.ask(f"characters.write_capture(characters.Path({str(screen.folder / 'take.csv')!r}))"))
    assert screen.ask(f"{HEAD}.data.shape_keys.animation_data.action.name") == "take Face"
    press(screen, LOOK_TARGET)
    assert screen.ask(f"gaze.get_look_target({HEAD}) == C.object")
    press(screen, LOOK_TARGET)
    assert screen.ask(f"gaze.get_look_target({HEAD}) is None")


def export_presets(screen, pictures):
    screen.shoot(pictures / "blender-export.png", "-crop", "262x140+774+578", "+repage")
    for index, preset in enumerate(("full", "game", "web")):
        (directory := screen.folder / preset).mkdir()
        screen.click(852, HEIGHT - FULL_EXPORT - index * ROW_HEIGHT)
        browse(screen, f"{directory}/")
        assert list(directory.glob("*.glb")), preset


def detach_and_undo(screen):
    press(screen, DETACH)
    assert screen.ask(f"{HEAD}.find_armature().name") == "portrait Rig"
    for keys, armature in (("ctrl+z", "Skeleton"), ("ctrl+shift+z", "portrait Rig")):
        screen.move(400, 400)
        screen.do("key", keys)
        assert screen.ask(f"{HEAD}.find_armature().name") == armature


def transfer_rig(screen):
    screen.ask(f"characters.h.activate(characters.make_other_topology({HEAD}))")
    run_dialog(screen, TRANSFER)
    assert screen.ask(f"{HEAD}.ostec.own_mesh.name, 'jawOpen' in C.object.data.shape_keys.key_blocks") == ["Own", True]


def main(blender, pictures):
    with tempfile.TemporaryDirectory() as directory, blender_window(blender, Path(directory)) as screen:
        drive.open_sidebar(screen)
        screen.ask("setattr(C.scene.ostec.settings, 'size', 512)")
        screen.ask(f"bpy.ops.ostec.complete('EXEC_DEFAULT', True, filepath={str(drive.PHOTO)!r}, quality='draft')")
        screen.ask("setattr(C.scene.ostec, 'photo', None), C.area.tag_redraw()")
        adjust_appearance(screen, pictures)
        for row in (drive.EXPORT, drive.ANIMATION, drive.CHARACTER):
            press(screen, row)
        attach_and_animate(screen, pictures)
        export_presets(screen, pictures)
        detach_and_undo(screen)
        transfer_rig(screen)
    print("Every step passed.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
