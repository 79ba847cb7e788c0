"""Seconds, memory and completion score of each quality, against the paper's schedule. Run it on an idle machine.

0.4.0                                        that release's standard, from the git history
paper, draft, standard, best, no-generator   cold and warm, stage by stage
lit                                          standard without de-lighting, whose scores compare with paper's
4096                                         standard at 4096 px, against --size
step                                         the operations of one projection step, against the machine's rate
host                                         the seconds outside tensor operations, which bound those of a GPU
gpu                                          CUDA's times and memory, a batch, and CUDA's results against the CPU's

Without the data folder it times the example photo, and gives no scores.
The paper row takes minutes a head on a CPU, so it is timed once, and its scored textures are kept between runs.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from command import EXAMPLE
from data import FRONT, THREE_QUARTERS, london, view_of
from heads import Heads
from host_time import measure_host_time
from options import add_parts, add_people, add_settings, common_flags, positive, settings_from
from projection_step import measure_step
from report import Report, Row
from scoring import is_kept, score_columns, score_rows
from speed_gpu import measure_gpu
from speed_run import Timing, time_baseline, time_row

from ostec.completion.config import QUALITY_CONFIGS
from ostec.pipeline.engine import Engine
from ostec.settings import Settings

BASELINE = "0.4.0"
ROWS = (BASELINE, "paper", "draft", "standard", "best", "no-generator", "lit", "4096")


def extrapolate_paper_row(settings: Settings, timed: Path, step_count: int) -> Timing:
    """Every step costs the same, so runs with one step and with `step_count` steps a view give the time of all."""
    settings, config = replace(settings, quality="paper"), QUALITY_CONFIGS["paper"]
    short, long = (time_row(settings, replace(config, step_count=count), timed, 1) for count in (1, step_count))
    step_seconds = (long.warm["project"] - short.warm["project"]) / (step_count - 1)
    rest = (config.step_count - step_count) * step_seconds
    return replace(long, warm=long.warm | {stage: long.warm[stage] + rest for stage in ("project", "total")})


def run_row(
    name: str, settings: Settings, timed: Path, scored: Sequence[Path], repeats: int, fresh: bool, out: Path
) -> tuple[Timing, Row]:
    if name == BASELINE:
        return time_baseline(settings, timed, repeats, out), {}

    settings = replace(
        settings,
        quality=name if name in QUALITY_CONFIGS else "standard",
        size=4096 if name == "4096" else settings.size,
    )
    usual = QUALITY_CONFIGS[settings.quality]
    config = {"no-generator": replace(usual, generator=False), "lit": replace(usual, delight=False)}.get(name, usual)
    folder, pending = out / name, scored
    if name == "paper":
        made_by = repr((config, settings.size, Engine().model_hashes(settings)))
        folder = out / f"paper_{hashlib.sha256(made_by.encode()).hexdigest()[:12]}"
        pending = [photo for photo in scored if fresh or photo == timed or not is_kept(folder, photo)]
        if len(pending) < len(scored):
            print(f"Scoring {len(scored) - len(pending)} textures kept in {folder}. --fresh makes them again.")
    print(f"Running {name}", flush=True)
    timing = time_row(settings, config, timed, repeats, pending, folder)
    return timing, score_columns(score_rows(folder, scored), ("PSNR", "Gain", "Texels"))


def tables(timings: Mapping[str, Timing], scores: Mapping[str, Row], scope: str, report: Report) -> None:
    rows = [
        {
            "Row": name,
            "Warm s": timing.warm["total"],
            "Times faster": timings["paper"].warm["total"] / timing.warm["total"] if "paper" in timings else None,
            f"Fraction of {BASELINE}": timing.warm["total"] / timings[BASELINE].warm["total"]
            if BASELINE in timings
            else None,
            "Cold s": timing.cold,
            "Cold less warm": timing.cold and timing.cold - timing.warm["total"],
            "Peak GB": timing.peak_gb,
            **({"GPU GB": timing.gpu_gb} if timing.gpu_gb else {}),
            **scores[name],
        }
        for name, timing in timings.items()
    ]
    report.table("speed", f"A head from file to result folder: {scope}", rows)
    # The row with the most stages gives their order.
    stages = max((timing.warm for timing in timings.values()), key=len)
    rows = [{"Row": name, **{stage: timing.warm.get(stage) for stage in stages}} for name, timing in timings.items()]
    if {"4096", "standard"} <= timings.keys():
        large, usual = timings["4096"].warm, timings["standard"].warm
        rows.append({"Row": "4096 over standard", **{stage: large[stage] / usual[stage] for stage in usual}})
    report.table("stages", "Warm seconds of each stage", rows)


def main() -> None:
    parser = common_flags(__doc__, "people to score on (default: 2)", needs_data=False)
    add_parts(parser, (*ROWS, "step", "host", "gpu"), "--rows")
    add_people(parser)
    add_settings(parser, "size")
    parser.add_argument(
        "--repeats", type=positive, default=3, metavar="N", help="warm runs, of which the median counts"
    )
    parser.add_argument("--heads", type=positive, default=20, metavar="N", help="timed in each GPU batch")
    parser.add_argument("--fresh", action="store_true", help="do not use kept paper textures, as after a code change")
    parser.add_argument(
        "--paper-steps",
        type=int,
        choices=range(2, 200),
        metavar="N",
        help="extrapolate the paper row from N steps a view",
    )
    arguments = parser.parse_args()
    settings, report = settings_from(arguments), Report(arguments.out / "speed", arguments.device)
    scored = []
    if arguments.data:
        scored = london(arguments.data, arguments.people, arguments.limit or 2, FRONT + THREE_QUARTERS)
    timed = next((photo for photo in scored if view_of(photo) in FRONT), EXAMPLE)

    timings, scores = dict[str, Timing](), dict[str, Row]()
    if names := [name for name in ROWS if name in arguments.rows]:
        # The first run after an install compiles the rasteriser, which no later start repeats.
        time_row(replace(settings, size=512), QUALITY_CONFIGS["draft"], timed, 1)
        for name in names:
            if name == "paper" and arguments.paper_steps:
                timings[name], scores[name] = extrapolate_paper_row(settings, timed, arguments.paper_steps), {}
                continue
            timings[name], scores[name] = run_row(
                name, settings, timed, scored, arguments.repeats, arguments.fresh, report.folder
            )
        note = f"; paper is extrapolated from {arguments.paper_steps} steps a view" if arguments.paper_steps else ""
        tables(timings, scores, f"{timed.name} at {settings.size} px, {len(scored)} photos scored{note}", report)
    if "step" in arguments.rows:
        measure_step(Heads(settings), report)
    if "host" in arguments.rows:
        measure_host_time(replace(settings, device="cpu"), timed, report)
    if "gpu" in arguments.rows:
        measure_gpu(settings, list(dict.fromkeys([timed, *scored])), arguments.repeats, arguments.heads, report)


if __name__ == "__main__":
    main()
