"""Kernels that are compiled as the program runs: by `torch.compile`, and by PyTorch through NVRTC."""

import torch
from compare import expect_near
from torch import nn

torch.manual_seed(3)
model, inputs = nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.LayerNorm(96)), torch.rand(8, 64)
with torch.no_grad():
    wanted = model(inputs)
    expect_near("the model", torch.compile(model.cuda(), fullgraph=True)(inputs.cuda()), wanted, 1e-4)
expect_near("erfinv", inputs.cuda().erfinv(), inputs.erfinv(), 1e-5)
print("ok")
