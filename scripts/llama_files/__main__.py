"""python -m llama_files CHECKPOINT FOLDER TYPE…: writes FOLDER/TYPE.gguf for each type."""

import sys
import tempfile
from pathlib import Path

from starter import COMMITTED

from . import merge, tools


def main(checkpoint: str, out: Path, kinds: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    # Beside the results, since a merged model is too large for many a temporary folder.
    with tempfile.TemporaryDirectory(dir=out) as merged:
        merge.write(COMMITTED if checkpoint == "starter" else Path(checkpoint), Path(merged))
        tools.write(Path(merged), {kind: out / f"{kind}.gguf" for kind in kinds})


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
