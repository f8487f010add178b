"""Replays traces from Python. Results are lists of flat records, which `pandas.DataFrame` takes."""

from warpline._replay import Record, ReplayError, replay, replay_ranges, sweep

__all__ = ["Record", "ReplayError", "replay", "replay_ranges", "sweep"]
