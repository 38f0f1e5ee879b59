"""The command line. Commands import PyTorch only if they need it."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from . import COMMITTED, client, evaluation, mix, presets, quantization

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "decider-wgpu-starter"


def _factor(text: str) -> tuple[str, float]:
    family, _, factor = text.partition("=")
    return family, float(factor)


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("train-starter", description="See docs/training.md.")
    commands = root.add_subparsers(dest="command", required=True)
    shared: dict[str, dict[str, object]] = {
        "data": {"type": Path, "required": True, "help": "the folder of public data sets"},
        "checkpoint": {"type": Path, "default": COMMITTED, "help": "default: the committed one"},
        "port": {"type": int, "required": True, "help": "of a server on 127.0.0.1"},
        "seed": {"type": int, "default": 1, "help": "a checkpoint keeps the one it began with"},
    }

    def command(name: str, summary: str, *options: str) -> argparse.ArgumentParser:
        result = commands.add_parser(name, help=summary, description=summary)
        for option in options:
            result.add_argument(f"--{option}", **shared[option])  # type: ignore[arg-type]
        return result

    sample = command("sample", "print cases from the training mix", "data", "seed")
    sample.add_argument("--states", type=int, default=20)

    train = command("train", "start or continue a checkpoint", "data", "checkpoint", "seed")
    train.add_argument("--until", type=int, required=True, help="examples seen, over all stages")
    train.add_argument("--wind-down", type=int, default=0, help="last examples, at a falling rate")
    train.add_argument("--full-share", type=float, default=0.2, help="of states, not abridged")
    train.add_argument(
        "--emphasis", type=_factor, nargs="+", default=[], help="FAMILY=FACTOR, for its share"
    )
    train.add_argument("--cache", type=Path, default=CACHE, help="for the optimizer's state")

    calibrate = command("calibrate", "fit the temperatures", "data", "checkpoint")
    calibrate.add_argument("--states", type=int, default=700)

    export = command("export", "write a copy that the Python reference loads", "checkpoint")
    export.add_argument("destination", type=Path)

    evaluate = command("evaluate", "measure a server on the unseen sets", "data", "port")
    evaluate.add_argument("--rows", type=int, default=500, help="from each set")

    others = command("sources", "measure a server on more unseen sources", "data", "port")
    others.add_argument("--rows", type=int, default=100, help="from each source")

    command("presets", "choose and measure its thresholds in the extension", "data", "port")

    compare = command("compare", "compare quantized servers with one at f32", "data", "port")
    compare.add_argument("others", type=_factor, nargs="+", metavar="NAME=PORT")

    agree = command("agree", "compare a server with the reference", "data", "checkpoint", "port")
    agree.add_argument("--requests", type=int, default=48)
    return root


def run(args: argparse.Namespace) -> bool:
    match args.command:
        case "sample":
            stream = mix.Stream(mix.load(args.data, validation=False), args.seed, {})
            for pool, case in (stream.draw() for _ in range(args.states)):
                print(f"{pool}: {case.state!r}")
                for example in case.examples:
                    print(f"  {example.question} -> {[round(p, 2) for p in example.target]}")
        case "train":
            from .training import Stage, train

            stage = Stage(args.until, args.wind_down, args.full_share, dict(args.emphasis))
            train(args.data, args.checkpoint, args.cache, stage, args.seed)
        case "calibrate":
            from .calibration import calibrate

            calibrate(args.data, args.checkpoint, args.states)
        case "export":
            from .checkpoint import export

            export(args.checkpoint, args.destination)
        case "evaluate":
            evaluation.evaluate(args.data, partial(client.ask, args.port), args.rows)
        case "sources":
            evaluation.evaluate_sources(args.data, partial(client.ask, args.port), args.rows)
        case "presets":
            presets.measure(args.data, partial(client.ask, args.port))
        case "compare":
            ports = {name: int(port) for name, port in args.others}
            quantization.compare(args.data, args.port, ports)
        case "agree":
            from .agreement import agree

            return agree(args.data, args.checkpoint, args.port, args.requests)
    return True


if __name__ == "__main__":
    try:
        sys.exit(0 if run(parser().parse_args()) else 1)
    except (OSError, ValueError) as error:
        sys.exit(f"train-starter: {error}")
