import re
import shlex
import unittest
from pathlib import Path

from starter.__main__ import parser
from starter.mini.__main__ import parser as mini_parser

DOCS = Path(__file__).parents[3] / "docs"


def commands(script, parser):
    text = "".join(page.read_text() for page in DOCS.glob("*.md")).replace("\\\n", "")
    lines = re.findall(rf"^scripts/{script} (.*)", text, re.MULTILINE)
    return {parser.parse_args(shlex.split(line, comments=True)).command for line in lines}


class ManualTest(unittest.TestCase):
    def test_the_starters_commands_are_understood(self):
        training = {"sample", "train", "calibrate", "export"}
        measuring = {"evaluate", "sources", "presets", "compare"}
        self.assertEqual(commands("train-starter", parser()), training | measuring)

    def test_minis_commands_are_understood(self):
        self.assertEqual(commands("train-mini", mini_parser()), {"train", "export", "agree"})
