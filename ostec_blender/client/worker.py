"""The engine's jobs, as the add-on asks for them. engine/ostec/protocol.py describes the arguments."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from .job import Job
from .session import Session
from .shared import protocol

if TYPE_CHECKING:
    from ostec.settings import Settings

SILENCE_TIMEOUT = 300.0  # seconds; the longest silent step is the first import of PyTorch from a slow disk


class Worker(Session):
    def __init__(self, python: protocol.File) -> None:
        super().__init__(python, ("-m", "ostec.worker"), SILENCE_TIMEOUT)

    def upright(self, photo: protocol.File, out: protocol.File) -> Job:
        """The result has the upright photo's "size", and a "copy" in `out` if Blender would not show it so."""
        return self.submit("upright", photo=photo, out=out)

    def fit(self, portraits: Sequence[protocol.Portrait], settings: "Settings", out: protocol.File) -> Job:
        """The result's "folder" is a result folder inside `out`."""
        return self.submit("fit", portraits=portraits, settings=asdict(settings), out=out)

    def complete(self, portraits: Sequence[protocol.Portrait], settings: "Settings", out: protocol.File) -> Job:
        """Fit and texture. The result's "folder" is a result folder inside `out`."""
        return self.submit("complete", portraits=portraits, settings=asdict(settings), out=out)

    def sample(self, settings: "Settings", out: protocol.File) -> Job:
        """The random head of the settings' seed. The result's "folder" is a result folder inside `out`."""
        return self.submit("sample", settings=asdict(settings), out=out)

    def complete_scene(self, scene: protocol.Scene, settings: "Settings", out: protocol.File) -> Job:
        """Texture a mesh as it stands. The result has "textures" (tiles), "views", "warnings", "pictures", "hair"."""
        return self.submit("complete_scene", scene=scene, settings=asdict(settings), out=out)

    def transfer(
        self,
        source: protocol.File,
        textures: Sequence[protocol.Tile],
        target: protocol.File,
        size: int,
        out: protocol.File,
    ) -> Job:
        """Bake the source mesh's textures onto the target's UVs. The result has "textures" and "warnings"."""
        return self.submit("transfer", source=source, textures=textures, target=target, size=size, out=out)

    def attach(
        self,
        head: protocol.TexturedMesh,
        body: protocol.TexturedMesh,
        out: protocol.File,
        align: bool,
        seam_offset: float,
        match_skin: bool,
    ) -> Job:
        """Join the necks. The body's fields are its head weights. The result has "arrays", "textures" and "tinted"."""
        options = {"align": align, "seam_offset": seam_offset, "match_skin": match_skin}
        return self.submit("attach", head=head, body=body, out=out, **options)

    def transfer_rig(
        self,
        head: protocol.TexturedMesh,
        target: protocol.TexturedMesh,
        matrix: Sequence[Sequence[float]],
        size: int,
        out: protocol.File,
    ) -> Job:
        """Carry the head's shape, fields and textures to the target. `matrix` takes head space to the target's."""
        return self.submit("transfer_rig", head=head, target=target, matrix=matrix, size=size, out=out)

    def batch(
        self, paths: Sequence[protocol.File], settings: "Settings", out: protocol.File, shard: Sequence[int] = (1, 1)
    ) -> Job:
        """One head for each photo in these files and folders. The result has "report", "folders" and "failures"."""
        return self.submit("batch", paths=paths, settings=asdict(settings), out=out, shard=shard)
