"""What the figures were measured on."""

import platform
import subprocess
from pathlib import Path


def processor() -> str:
    """The processor's name. A virtual machine may hide its model, so Linux's family is added."""
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    numbers = [f"{key} {facts[key]}" for key in ("cpu family", "model", "CPU part") if key in facts]
    return f"{facts.get('model name', platform.machine())} ({', '.join(numbers)})"
