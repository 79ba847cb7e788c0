"""Trains the albedo network on unwrapped photos, with appearance, light and occluders synthesized in UV space."""
