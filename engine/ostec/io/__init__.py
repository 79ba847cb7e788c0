"""Photos in; result directories and GLB out. docs/results.md defines the format."""
