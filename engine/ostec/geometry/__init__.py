"""Cameras, the rasteriser and the UV atlas."""
