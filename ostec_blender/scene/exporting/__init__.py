"""The steps of `export.export`, and the engine's `export` package, which the command line runs too."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ostec.export import atlas, document, gltf, presets, records, skeleton, transforms
else:
    from ...client.shared.export import atlas, document, gltf, presets, records, skeleton, transforms

__all__ = ["atlas", "document", "gltf", "presets", "records", "skeleton", "transforms"]
