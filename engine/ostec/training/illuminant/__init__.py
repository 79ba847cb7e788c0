"""Trains the illuminant network on simulated faults of exposure and white balance."""
