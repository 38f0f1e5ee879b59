"""The command line. PyTorch is imported only once the arguments are understood."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from . import COMMITTED


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("train-mini", description="See docs/training.md.")
    commands = root.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *, with_run: bool = True) -> argparse.ArgumentParser:
        result = commands.add_parser(name, help=summary, description=summary)
        result.add_argument("--data", type=Path, required=True, help="the folder of data sets")
        if with_run:
            result.add_argument("--run", type=Path, required=True, help="the run's own folder")
        return result

    train = command("train", "start or continue a run")
    train.add_argument("--base", choices=["english", "multilingual"], default="english")
    train.add_argument("--seed", type=int, default=1, help="a run keeps its base and its seed")
    train.add_argument("--until", type=int, required=True, help="questions seen in all")
    train.add_argument("--wind-down", type=int, default=0, help="last questions, at a falling rate")
    train.add_argument("--states", type=int, default=0, help="validation states to measure after")

    export = command("export", "write a run as a checkpoint, and fit its temperatures")
    export.add_argument("--checkpoint", type=Path, default=COMMITTED, help="default: the committed")
    export.add_argument("--states", type=int, default=1200, help="validation states to fit on")

    agree = command("agree", "compare servers with the PyTorch twin", with_run=False)
    agree.add_argument("--checkpoint", type=Path, default=COMMITTED, help="default: the committed")
    agree.add_argument("--questions", type=int, default=500)
    agree.add_argument("ports", type=int, nargs="+", help="of servers on 127.0.0.1")
    return root


def run(args: argparse.Namespace) -> bool:
    from . import agreement, bases, checkpoint, measures, mix
    from .teacher import Teacher
    from .training import Run

    if args.command == "agree":
        return agreement.agree(args.data, args.checkpoint, args.ports, args.questions)
    if args.command == "export" and not (args.run / "run.pt").exists():
        raise ValueError(f"{args.run} holds no run")
    cases = mix.Mix(args.data, Teacher(bases.load("english", ()), args.run.parent).cosines)
    if args.command == "train":
        own = Run(cases, args.run, args.base, args.seed)
        own.train(args.until, args.wind_down)
        if args.states:
            stream = mix.Stream(cases, 0, {}, validation=True)
            by_set = measures.results(args.data, stream, own.network, own.prompter, args.states)
            measures.report(by_set, {})
        return True
    own = Run(cases, args.run, "english", 1)
    base = bases.BASES[own.progress.base]
    checkpoint.store(args.checkpoint, own.network, own.base.tokenizer, own.base.config, base)
    counts = json.dumps(asdict(own.progress), indent=2, sort_keys=True)
    (args.checkpoint / "training.json").write_text(counts + "\n", encoding="utf-8")
    stream = mix.Stream(cases, 0, {}, validation=True)
    measures.calibrate(args.checkpoint, args.data, stream, args.states)
    return True


if __name__ == "__main__":
    try:
        sys.exit(0 if run(parser().parse_args()) else 1)
    except (OSError, ValueError) as error:
        sys.exit(f"train-mini: {error}")
