"""Shared by the programs here, each of which compares the device's results with the host's."""

import copy

import torch

# The largest error allowed, as a share of the largest value.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 6e-2}
HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def expect_near(name, found, wanted, tolerance):
    error = ((found.detach().cpu().float() - wanted).abs().max() / wanted.abs().max()).item()
    assert error <= tolerance, f"{name} is off by {error}"


def step(model, inputs, precision, trains):
    """Gives the outputs and, if the model trains, the gradients and its parameters after one step."""
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    model.train(trains)
    with torch.set_grad_enabled(trains), torch.autocast("cuda", HALVES.get(precision), enabled=precision in HALVES):
        results = {"output": model(inputs)}
    if trains:
        scores = results["output"].float().flatten(0, -2)
        classes = torch.arange(len(scores), device=inputs.device) % scores.shape[1]
        torch.nn.functional.cross_entropy(scores, classes).backward()
        results["gradients"] = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
        torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9).step()
        results["parameters"] = torch.cat([parameter.flatten() for parameter in model.parameters()])
    return results


def compare_model(model, inputs, precision, trains):
    found = step(copy.deepcopy(model).cuda(), inputs.cuda(), precision, trains)
    for name, wanted in step(model, inputs, "fp32", trains).items():
        expect_near(name, found[name], wanted.detach(), TOLERANCES[precision])
