"""Reads a completion's two skin tiles side by side, and selects texels by their position on the head."""

import cv2
import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab

from ostec.ops.sampling import sample_image

SIZE = 512
LEFT_CHEEK, RIGHT_CHEEK, FOREHEAD = (0.043, 0.0, 0.088), (-0.043, 0.0, 0.088), (0.02, 0.075, 0.1)  # on the mean head


def join_tiles(completion, name="color"):
    return np.hstack([completion.textures[f"{part}_{name}"] for part in ("face", "head")]).astype(np.float32)


def erode_mask(mask, radius):
    return cv2.erode(mask.astype(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def measure_difference(a, b):
    """CIEDE2000 between sRGB bytes."""
    return deltaE_ciede2000(rgb2lab(np.divide(a, 255)), rgb2lab(np.divide(b, 255)))


def extract_detail(color, sigma=2):
    """The relative high-pass of the green channel."""
    return color[..., 1] / (cv2.GaussianBlur(color[..., 1], (0, 0), sigma) + 1) - 1


class Texels:
    def __init__(self, model):
        self.model, self.atlas = model, model.get_atlas(SIZE)
        self.positions = self.atlas.interpolate_points(model.mean).numpy()
        self.outer = (self.atlas.on_island * model.get_map("skin", SIZE))[0, 0].numpy() > 0.999

    def select_region(self, name):
        return self.outer & (self.model.get_map(name, SIZE)[0, 0].numpy() > 0.9)

    def find_vertex(self, position):
        return int(
            (np.linalg.norm(self.model.arrays.mean - position, axis=1) + 1 - self.model.masks["skin"].numpy()).argmin()
        )

    def select_disc(self, position, radius=0.012):
        center = self.model.arrays.mean[self.find_vertex(position)]
        return self.outer & (np.linalg.norm(self.positions - center, axis=2) < radius)

    def select_seen(self, completion):
        size = len(completion.textures["face_seen"])
        return erode_mask(join_tiles(completion, "seen") > 0, size // 32)

    def select_unseen(self, completion):
        return erode_mask(join_tiles(completion, "seen") == 0, 16) & self.outer

    def read_color(self, completion, position, radius=0.012):
        return np.median(join_tiles(completion)[self.select_disc(position, radius)], 0)

    def measure_offsets(self, view, position):
        """The (x, y) meters from a point of the head to each pixel of the photo."""
        camera = view.buffer.camera
        (x, y), depth = camera.project(view.buffer.vertices[self.find_vertex(position)].numpy())
        rows, columns = np.indices(camera.size[::-1]) + 0.5
        return (columns - x) * depth / camera.focal, (rows - y) * depth / camera.focal

    def draw_disc(self, view, position, radius):
        return np.hypot(*self.measure_offsets(view, position)) < radius

    def unwrap_photo(self, view, size=SIZE):
        pixels = view.buffer.camera.project(self.model.get_atlas(size).interpolate_points(view.buffer.vertices))[0]
        return sample_image(view.image.pixels.float(), pixels, "bicubic")[0].permute(1, 2, 0).numpy()
