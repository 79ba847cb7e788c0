"""The hairstyle of the photos: its volume, its direction field, strands, and cards."""
