"""Convert a model to Orbax and back, and report each command's peak private memory. Needs Linux.

python scripts/conversion_memory.py HuggingFaceTB/SmolLM2-1.7B-Instruct
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mutjax.weights.loading import open_stored

CONVERTERS = Path(__file__).parents[1] / "conversion"


def peak_private_bytes(*command: str | Path) -> int:
    """Mapped files don't count: the kernel drops their pages when it needs the room."""
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max(peak, 1024 * sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status))))
        time.sleep(0.002)
    if process.returncode:
        sys.exit(process.returncode)
    return peak


def main(model: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        orbax, back = Path(scratch, "orbax"), Path(scratch, "back")
        there = peak_private_bytes(sys.executable, CONVERTERS / "hf_to_orbax.py", model, orbax)
        and_back = peak_private_bytes(sys.executable, CONVERTERS / "orbax_to_hf.py", orbax, back)
        before, after = open_stored(model).tensors, open_stored(back).tensors
        report = {
            "model_gb": sum(tensor.nbytes for tensor in before.values()) / 1e9,
            "to_orbax_gb": there / 1e9,
            "to_hf_gb": and_back / 1e9,
            "bit_exact": all(before[name][:].tobytes() == after[name][:].tobytes() for name in before),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
