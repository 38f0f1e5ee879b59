import re
import shlex
import unittest
from pathlib import Path

from starter.__main__ import parser

DOCS = Path(__file__).parents[3] / "docs"


class ManualTest(unittest.TestCase):
    def test_its_commands_are_understood(self):
        text = "".join(page.read_text() for page in DOCS.glob("*.md")).replace("\\\n", "")
        lines = re.findall(r"^scripts/train-starter (.*)", text, re.MULTILINE)
        commands = {parser().parse_args(shlex.split(line, comments=True)).command for line in lines}
        expected = {"sample", "train", "calibrate", "export", "evaluate", "presets", "compare"}
        self.assertEqual(commands, expected)
