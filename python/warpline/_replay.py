"""Runs the `replay` command that was installed with this package, and reads what it prints."""

import csv
import importlib.metadata
import io
import json
import os
import subprocess
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]
FilePath: TypeAlias = str | os.PathLike[str]
Value: TypeAlias = str | int | float | bool | Sequence[int]

# Users choose these texts, so one may look like a number.
TEXT_COLUMNS = {"trace", "gpu", "name", "demangled_name", "kernel", "ranges", "caveats", "error"}
# A table has a quote before a text that a spreadsheet would evaluate.
QUOTED_FORMULAS = ("'=", "'+", "'-", "'@")


class ReplayError(RuntimeError):
    """`replay` has failed. The message is its own."""


def replay(
    trace: FilePath,
    *,
    gpu: FilePath | None = None,
    set: Mapping[str, Value] | None = None,
    cold: bool = False,
    kernels: str | None = None,
    sample: bool = False,
) -> list[Record]:
    """Replays a trace, and gives a record for each kernel, with the columns of `replay --csv`."""
    options = _model_options(gpu, set, cold) + _option("kernels", kernels) + _flag("sample", sample)
    return _records(_run(["--csv=-", *options], [trace]))


def replay_ranges(
    trace: FilePath,
    *,
    gpu: FilePath | None = None,
    set: Mapping[str, Value] | None = None,
    cold: bool = False,
    kernels: str | None = None,
    sample: bool = False,
) -> list[Record]:
    """Replays a trace, and gives a record for each NVTX range, such as a layer of a model."""
    options = _model_options(gpu, set, cold) + _option("kernels", kernels) + _flag("sample", sample)
    results = json.loads(_run(["--json=-", *options], [trace]))
    doubts = {"partial": results["partial"], "caveats": " | ".join(results["caveats"])}
    return [record | doubts for record in results.get("ranges", [])]


def sweep(
    traces: FilePath | Iterable[FilePath],
    vary: Mapping[str, Iterable[Value]],
    *,
    gpu: FilePath | None = None,
    set: Mapping[str, Value] | None = None,
    baseline: Mapping[str, Value] | None = None,
    cold: bool = False,
    launch_overhead: bool = True,
    by_kernel: bool = False,
    by_function: bool = False,
    jobs: int | None = None,
    store: FilePath | None = None,
) -> list[Record]:
    """Replays traces at every combination of the values in `vary`, and gives the rows of `replay sweep`.

    A point that fails has its message in `error`, and gives a warning.
    """
    options = _model_options(gpu, set, cold) + _option("jobs", jobs) + _option("store", store)
    for key, values in vary.items():
        options += _option("vary", f"{key}={values if isinstance(values, str) else ','.join(map(_text, values))}")
    options += [f"--baseline={key}={_text(value)}" for key, value in (baseline or {}).items()]
    options += _flag("no-launch-overhead", not launch_overhead)
    options += _flag("by-kernel", by_kernel) + _flag("by-function", by_function)
    paths = [traces] if isinstance(traces, str | os.PathLike) else traces
    return _records(_run(["sweep", "--csv=-", *options], paths))


def _model_options(gpu: FilePath | None, changes: Mapping[str, Value] | None, cold: bool) -> list[str]:
    settings = [f"--set={key}={_text(value)}" for key, value in (changes or {}).items()]
    return _option("gpu", gpu) + settings + _flag("cold", cold)


def _flag(name: str, is_set: bool) -> list[str]:
    return [f"--{name}"] if is_set else []


def _option(name: str, value: FilePath | int | None) -> list[str]:
    return [] if value is None else [f"--{name}={value}"]


def _text(value: Value) -> str:
    """A value as a GPU description writes it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"[{','.join(map(_text, value))}]"
    return str(value)


def _run(options: list[str], traces: Iterable[FilePath]) -> str:
    """Gives the standard output of `replay`, and passes on its warnings."""
    # The command is not looked for on PATH, since a notebook's environment is often not the active one.
    files = importlib.metadata.files("warpline") or []
    command = next(str(file.locate()) for file in files if file.name == "replay")
    run = subprocess.run([command, *options, "--", *traces], capture_output=True, encoding="utf-8", errors="replace")
    if run.returncode != 0 and not (run.returncode == 1 and run.stdout):
        raise ReplayError(run.stderr.strip() or f"replay ended with status {run.returncode}")
    for line in run.stderr.splitlines():
        if line.startswith(("warning: ", "error: ")):
            warnings.warn(line.removeprefix("warning: "), stacklevel=3)
    return run.stdout


def _records(table: str) -> list[Record]:
    rows = csv.DictReader(io.StringIO(table))
    return [{column: _field(column, text) for column, text in row.items()} for row in rows]


def _field(column: str, text: str) -> object:
    if column in TEXT_COLUMNS:
        return text[1:] if text.startswith(QUOTED_FORMULAS) else text
    try:
        return json.loads(text) if text else None
    except json.JSONDecodeError:
        return text
