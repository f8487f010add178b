#!/usr/bin/env python3
"""Compares `replay --sample` with the full replay of each trace that is named, on one thread. `replay` is on PATH."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


def replay(trace: str, *options: str) -> tuple[dict[str, Any], float]:
    """The results, and the CPU seconds that they took."""
    before = os.times()
    output = subprocess.check_output(["replay", "--threads=1", "--json=-", *options, "--", trace])
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return json.loads(output), seconds


print("| Run | Warp instructions | Launches | Error | Interval | Holds the truth | Speed-up |")
print("|---" * 7 + "|")
for trace in sys.argv[1:]:
    (full, full_seconds), (sampled, sampled_seconds) = replay(trace), replay(trace, "--sample")
    row = [
        f"`{Path(trace).stem}`",
        f"{full['warp_instructions'] / 1e6:,.0f} million",
        f"{len(full['kernels']):,}",
        f"{sampled['cycles'] / full['cycles'] - 1:+.1%}",
        f"±{sampled['cycles_high'] / sampled['cycles'] - 1:.1%}",
        "yes" if sampled["cycles_low"] <= full["cycles"] <= sampled["cycles_high"] else "no",
        f"{full_seconds / sampled_seconds:.1f}",
    ]
    print("|", " | ".join(row), "|", flush=True)
