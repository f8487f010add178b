import shutil
from pathlib import Path

import pandas
import pytest

import warpline

SAMPLE = Path(__file__).parents[2] / "trace-samples/traces/transpose.wtrace"


def test_a_replay_gives_a_typed_record_for_each_kernel():
    table = pandas.DataFrame(warpline.replay(SAMPLE))
    assert list(table["id"]) == [1, 2, 3]
    assert table["demangled_name"][0] == "transpose_naive(float const*, float*, int, int)"
    assert (table["cycles"].dtype, table["seconds"].dtype, table["partial"].dtype) == (int, float, bool)
    assert table["bank_conflicts_per_request"].isna()[0]


def test_the_options_reach_the_model():
    [usual] = warpline.replay(SAMPLE, kernels="2", cold=True)
    [small] = warpline.replay(SAMPLE, kernels="2", cold=True, gpu="a100", set={"sm.count": 4})
    assert usual["id"] == 2 and small["cycles"] > 5 * usual["cycles"]


def test_a_sweep_gives_a_record_for_each_point_whatever_the_trace_is_called():
    shutil.copy(SAMPLE, "-1")
    records = warpline.sweep("-1", {"sm.count": [8, 16], "sm.scheduler": ["lrr"]})
    assert [(record["trace"], record["sm.count"]) for record in records] == [("-1", 8), ("-1", 16)]
    assert records[0]["cycles"] > records[1]["cycles"]
    assert len(warpline.sweep([SAMPLE], {"sm.count": [8]}, by_kernel=True)) == 3


def test_an_error_has_the_message_of_the_command():
    with pytest.raises(warpline.ReplayError, match="missing.wtrace"):
        warpline.replay("missing.wtrace")
    with pytest.raises(warpline.ReplayError, match="sm.cuont"):
        warpline.sweep(SAMPLE, {"sm.cuont": [1]})
