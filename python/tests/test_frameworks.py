import re
from pathlib import Path

import pytest

import warpline

PROGRAMS = Path(__file__).parent / "programs"


def replay_passing(run):
    assert (run.returncode, run.stdout) == (0, "ok\n"), run.stderr
    kernels = warpline.replay("run.wtrace")
    assert not any(kernel["partial"] for kernel in kernels)
    return kernels


def has(kernels, text):
    return any(text in kernel["name"] for kernel in kernels)


@pytest.mark.parametrize("gpu, steps", [("h100", ["fp32+train", "bf16+train"]), ("a100", ["tf32", "fp16"])])
def test_a_transformer_matches_the_host(trace, gpu, steps):
    kernels = replay_passing(trace(PROGRAMS / "transformer.py", *steps, options=["--gpu", gpu]))
    assert has(kernels, "flash_fwd") and has(kernels, "fmha")
    assert {kernel["substitute"] for kernel in kernels} == {False, True}


def test_a_convolution_runs_without_cudnn_and_says_so(trace):
    kernels = replay_passing(trace(PROGRAMS / "convolution.py"))
    assert has(kernels, "im2col") and "cuDNN" in kernels[0]["caveats"]


def test_compiled_kernels_run_without_a_doubt(trace):
    kernels = replay_passing(trace("-m", "warpline.layers", PROGRAMS / "compiled.py"))
    assert has(kernels, "triton_") and has(kernels, "erfinv")
    assert "returned" not in kernels[0]["caveats"]


@pytest.mark.parametrize("gpu", ["a100", "h100"])
def test_triton_kernels_match_the_host(trace, gpu):
    kernels = replay_passing(trace(PROGRAMS / "triton_kernels.py", options=["--gpu", gpu]))
    trials, others = ([kernel["name"] for kernel in kernels if kernel["ranges"] == path] for path in ["do_bench", ""])
    assert (trials, others) == (["gemm"] * 4, ["softmax", "gemm", "gemm_by_descriptors", "attention"])
    # Only the energy of tensor cores is in doubt.
    for kernel in kernels:
        assert kernel["energy_joules"] > 0
        assert ("tensor cores" in kernel["caveats"]) == (kernel["warpline__tensor_work.sum"] > 0)
        assert all(caveat.startswith("its energy") for caveat in filter(None, kernel["caveats"].split(" | ")))


def test_cupy_and_numba_match_the_host(trace):
    assert has(replay_passing(trace(PROGRAMS / "arrays.py")), "reverse_rows")


@pytest.mark.parametrize(
    "call, library", [("fft.fft(x)", "cuFFT"), ("linalg.qr(x)", "cuSOLVER"), ("profiler.profile().start()", "CUPTI")]
)
def test_a_closed_library_is_named(trace, call, library):
    run = trace("-c", f"import torch; x = torch.ones(8, 8).cuda(); torch.{call}")
    assert run.returncode == 1 and re.search(rf"calls cu\w+ of .*{library}, a closed library", run.stderr), run.stderr


def test_the_layers_of_an_unedited_script_are_ranges(trace):
    kernels = replay_passing(trace("-m", "warpline.layers", PROGRAMS / "transformer.py", "fp32+train"))
    ranges = {record["path"]: record for record in warpline.replay_ranges("run.wtrace")}
    for path in ["Sequential/1/1.mlp/1.mlp.0", "backward/Sequential/1/1.mlp/1.mlp.0"]:
        assert ranges[path]["substitute_share"] > 0.3
    gelus = [kernel["ranges"] for kernel in kernels if "Gelu" in kernel["name"]]
    assert gelus == ["Sequential/1/1.mlp/1.mlp.1", "backward/Sequential/1/1.mlp/1.mlp.1"]
    assert ranges["SGD.step"]["launches"] > 0
