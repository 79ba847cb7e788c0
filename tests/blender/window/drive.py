"""Works the panel with the mouse in a real Blender window, checks each step, and takes the manual's pictures.

Usage: python -m tests.blender.window.drive BLENDER PICTURES_FOLDER

With OSTEC_PYTHON set it uses that engine. Without, it presses Install first, which downloads PyTorch.
The buttons' places are those of Blender 4.3 with its factory settings.
"""

import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import build
from tests.blender.window.screen import HEIGHT, blender_window

PHOTO = build.ROOT / "examples" / "portrait.jpg"
NEXT = "status.next_action(status.read_status(C)).name"
SHOT = "heads.current_shot(C)"
HEADS = "sum(map(heads.is_head, C.scene.objects))"
VIEW = ("-crop", "1056x782+0+28", "+repage", "-quality", "82")
BIG, FIT_ONLY, CORRECT, DRAG_PINS, PAINT_OUT = 165, 204, 263, 386, 412  # rows of the sidebar, from the top
TEXTURE, APPEARANCE, HAIR, CHARACTER, ANIMATION, EXPORT = 289, 315, 341, 393, 419, 445  # while all are closed
CHIN = 8


def press(screen, row):
    screen.click(900, HEIGHT - row)


def open_sidebar(screen):
    screen.move(500, 500)
    screen.do("key", "n")
    screen.ask("setattr(regions['UI'], 'active_panel_category', 'OSTeC')")
    screen.ask("C.area.tag_redraw()")


def finish(screen, step, seconds=600):
    screen.until("not session.busy()", seconds)
    assert screen.ask("str(session.task.error)") == "None", screen.ask("str(session.task.error)")
    assert screen.ask(NEXT) == step


def cancel(screen):
    press(screen, BIG)
    screen.until("not session.busy()")
    assert screen.ask("session.task.error.code") == "cancelled", screen.ask("str(session.task.error)")


def on_screen(screen, pixel):
    place = f"overlay.Placement.of(C.area, {SHOT}).region_from_photo({pixel})"
    return screen.ask(f"({place} + (C.region.x, C.region.y)).tolist()")


def install(screen):
    assert screen.ask(NEXT) == "INSTALL"
    press(screen, BIG)
    screen.until("not session.busy() or session.task.job.stage == 'Installing libraries'", 3000)
    cancel(screen)
    press(screen, BIG)
    finish(screen, "CHOOSE_PORTRAIT", 3000)
    print(screen.ask("session.task.job.result['summary']"))


def browse(screen, path):
    screen.click(700, HEIGHT - 48)
    screen.do("type", path)
    screen.do("key", "Return")
    screen.click(1200, 48)


def choose_portrait(screen):
    assert screen.ask(NEXT) == "CHOOSE_PORTRAIT"
    press(screen, BIG)
    browse(screen, PHOTO)
    assert screen.ask(NEXT) == "MAKE_HEAD"


def start_and_cancel(screen, pictures):
    press(screen, BIG)
    screen.until("0.2 < session.task.job.progress < 1")
    screen.shoot(pictures / "blender-progress.png", "-crop", "282x190+774+84", "+repage")
    cancel(screen)
    assert screen.ask(HEADS) == 0


def drag_and_free_a_pin(screen, pictures):
    press(screen, CORRECT)
    press(screen, DRAG_PINS)
    fitted = f"overlay.json.loads({SHOT}.landmarks)[{CHIN}]"
    before = screen.ask(fitted)
    x, y = on_screen(screen, before)
    screen.drag((x, y), (x, y - 8), (x, y - 16))
    screen.until(f"{NEXT} == 'COMPLETE_TEXTURE' and {SHOT}.fitted_pins != '[]'")
    pin = screen.ask(f"{SHOT}.pins[0].position")
    assert math.dist(on_screen(screen, pin), (x, y - 16)) < 2
    screen.shoot(pictures / "blender-pins.jpg", *VIEW)
    assert math.dist(screen.ask(fitted), pin) < math.dist(before, pin) / 2
    screen.click(x, y - 16, button=3)
    screen.until(f"{NEXT} == 'COMPLETE_TEXTURE' and not {SHOT}.pins")


def paint_and_undo(screen):
    press(screen, PAINT_OUT)
    screen.drag(*(on_screen(screen, pixel) for pixel in ((400, 600), (450, 640), (520, 600))))
    assert math.dist(screen.ask(f"{SHOT}.dabs[0].dab[:2]"), (400, 600)) < 3
    screen.do("key", "ctrl+z")
    assert screen.ask(f"len({SHOT}.dabs), {HEADS}") == [0, 1]
    screen.do("key", "Escape")
    assert screen.ask("session.tool") == ""
    press(screen, CORRECT)


def complete_and_undo(screen, pictures):
    press(screen, BIG)
    finish(screen, "EXPORT")
    for row in (CHARACTER, HAIR, TEXTURE):
        press(screen, row)
    screen.move(100, 200)
    screen.ask("setattr(C.space_data.overlay, 'show_overlays', False)")
    screen.settle()
    screen.shoot(pictures / "blender-head.jpg", *VIEW)
    screen.ask("setattr(C.space_data.shading, 'type', 'SOLID')")
    screen.do("key", "ctrl+z")
    assert screen.ask(NEXT) == "COMPLETE_TEXTURE"


def open_another_file_mid_job(screen):
    press(screen, BIG)
    screen.until("session.busy()")
    screen.ask("bpy.app.timers.register(lambda: bpy.ops.wm.read_homefile() and None)")
    screen.until(f"session.task is None and {HEADS} == 0")


def use_the_other_buttons(screen):
    """Each is started as its button starts it, which takes other paths than a script's call."""

    def invoke(operator, path=None):
        screen.move(400, 400)
        screen.ask(f"bpy.ops.ostec.{operator}('INVOKE_DEFAULT', True)")
        if path:
            browse(screen, path)
        finish(screen, "COMPLETE_TEXTURE" if operator == "add_view" else "EXPORT")

    (photos := screen.folder / "photos").mkdir()
    shutil.copy(PHOTO, photos)
    screen.ask("setattr(C.scene.ostec.settings, 'quality', 'draft'), setattr(C.scene.ostec.settings, 'size', 256)")
    invoke("sample")
    invoke("export", f"{screen.folder}/")
    assert (screen.folder / "sample_0.glb").is_file()
    screen.ask(f"bpy.ops.ostec.choose_portrait(filepath={str(PHOTO)!r})")
    invoke("complete")
    invoke("add_view")
    invoke("complete_texture")
    invoke("paint_region")
    screen.ask("C.object.vertex_groups['Redo'].add(list(range(500)), 1, 'REPLACE')")
    invoke("redo_region")
    invoke("batch", f"{photos}/")
    assert screen.ask("C.window_manager.windows[1].screen.areas[0].spaces.active.image.name") == "contact_sheet.jpg"
    screen.ask("bpy.ops.ostec.frontalize('INVOKE_DEFAULT')")
    finish(screen, "EXPORT")
    assert screen.ask("C.window_manager.windows[-1].screen.areas[0].spaces.active.image.name") == "portrait frontal"
    screen.ask("bpy.ops.ostec.turntable('INVOKE_DEFAULT')")
    screen.until("C.window.scene.name == 'portrait Turntable'", 10)


def main(blender, pictures):
    with tempfile.TemporaryDirectory() as folder, blender_window(blender, Path(folder)) as screen:
        open_sidebar(screen)
        if "OSTEC_PYTHON" not in os.environ:
            install(screen)
        choose_portrait(screen)
        screen.shoot(pictures / "blender-portrait.png", "-crop", "282x350+774+84", "+repage")
        start_and_cancel(screen, pictures)
        press(screen, FIT_ONLY)
        finish(screen, "COMPLETE_TEXTURE")
        drag_and_free_a_pin(screen, pictures)
        paint_and_undo(screen)
        complete_and_undo(screen, pictures)
        open_another_file_mid_job(screen)
        use_the_other_buttons(screen)
    print("Every step passed.")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
