"""The names of the hair's attributes. Those of the guides and of the cards' mesh are a stored format."""

# On the guides. Vectors and lengths are in fit space, whatever transform has been applied to the curves.
GROWN = "ostec_grown"  # each point's position before any grooming
LIFT = "ostec_lift"  # to each point from the surface on which the hair lies
COLOR = "ostec_color"
WIDTH = "ostec_width"  # of the lock that each guide stands for
GUIDE = "ostec_guide"  # each guide's id, from 1. It is 0 on one that the artist added
SURFACE_UV = "surface_uv_coordinate"

# On the head. It is a scaled copy of its UV map, so that the artist can unwrap again without moving the roots.
UV_MAP = "Hair Attachment"

# On the vertices of the cards' mesh, with GUIDE.
FRACTION = "ostec_fraction"  # of the guide's point indices, from the root
OFFSET = "ostec_offset"  # from that point of the guide
NORMAL = "ostec_normal"

# Set by the modifier.
HEIGHT = "ostec_height"  # the length of LIFT in local space
IS_EXTENDED = "ostec_is_extended"  # whether a point lies past its guide's own tip
OCCLUSION = "ostec_occlusion"  # how much the strands around each shade it, from 0 to 1
ROOT = "ostec_root"  # the position of each card's root
DYE_GAIN, DYE_BIAS = "ostec_dye_gain", "ostec_dye_bias"  # from the atlas's linear color to the card's
