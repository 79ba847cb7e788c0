"""Label photos with the embedded models, and pack them as albedo training records."""

from pathlib import Path

import torch

from ...head.model import IDENTITY_COUNT
from ...io.photos import read_photo
from ...networks.albedo import SIZE
from ...ops.color import encode_log
from ...ops.sampling import resize_image
from ...ops.statistics import compute_mean
from ...perception.photo import AnnotatedImage
from ...pipeline.engine import Engine
from ...settings import Settings
from ...texture.albedo import find_usable_texels, predict_albedo
from ...texture.layers import ATLAS_SIZE
from ...texture.unwrap import unwrap_view
from ..command_line import make_parser, parse_input_path, parse_output_path, run_command
from .records import Records, write_records


@torch.no_grad()
def label_photo(engine: Engine, path: Path, settings: Settings) -> Records:
    fit, models = engine.fit_head([AnnotatedImage(read_photo(path))], settings), engine.get_models(settings)
    model, view = models.head, fit.views[0]
    texture = unwrap_view(model, fit.pose_views()[0], ATLAS_SIZE)
    estimate = predict_albedo(model, texture, model.mean.new_zeros(1, 3, 1, 1), models.albedo)
    maps = {
        "color": texture.color,
        "log_shading": encode_log(texture.color) - estimate.log_delit - estimate.log_tone,
        "cosine": texture.view_cosine,
        "valid": estimate.confidence,
        "hair": estimate.hair,
        "parsed": find_usable_texels(model, texture)[0],
    }
    beard = texture.view.image.facial_hair.sample(texture.pixels) * model.get_map("beard", ATLAS_SIZE)
    return {name: resize_image(values[..., :ATLAS_SIZE], SIZE, SIZE) for name, values in maps.items()} | {
        "identity": fit.identity[None, :IDENTITY_COUNT],
        "expression": view.expression[None],
        "neck": view.neck[None],
        "camera_position": torch.from_numpy(view.camera.position[None]).float(),
        "beard": compute_mean(beard, estimate.confidence).flatten(),
    }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("output", type=parse_output_path, help="an .npz file")
    parser.add_argument("photos", type=parse_input_path, nargs="+", metavar="photo")
    arguments, engine = parser.parse_args(), Engine()
    if arguments.output.suffix != ".npz":
        parser.error(f"the first argument is the output, and must end in .npz: {arguments.output}")
    write_records(arguments.output, (label_photo(engine, path, Settings()) for path in arguments.photos))


if __name__ == "__main__":
    run_command(main)
