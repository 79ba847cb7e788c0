"""From posed photos to material maps: unwrapping, albedo, detail, eyes and teeth, and the texture model."""
