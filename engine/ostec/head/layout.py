"""Constants of the head's vertex order, UV layout and space. It does not import PyTorch."""

import numpy as np

PARTS = ("face", "head", "mouth", "teeth", "eye_left", "eye_right")  # part i has the UV tile from u = i to i + 1
SKIN_VERTEX_COUNT = 11248  # the outer skin comes first, then sockets, gums, teeth and eyeballs
BLENDSHAPE_STEP = 1e-5  # meters; the unit in which files store offsets
HEAD_CENTER = np.array([0.0, -0.005, 0.04])  # the point on which crops are centered
TILE_METERS = 0.24  # of skin across the face tile, at the texel density of the middle of the face
