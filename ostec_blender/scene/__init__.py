"""Blender's data from the engine's arrays, and back."""
