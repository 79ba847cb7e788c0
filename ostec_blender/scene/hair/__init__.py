"""A head's hair: guide curves, and the Geometry Nodes modifier that makes strands or cards from them."""
