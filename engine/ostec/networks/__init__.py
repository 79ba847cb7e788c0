"""The neural networks and their loaders."""
