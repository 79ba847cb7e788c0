"""The export presets and the GLB writer. The add-on loads this package too, so it needs only NumPy 1.24."""
