"""A small transformer. Each argument is a precision, with `+train` for a training step."""

import sys

import torch
from compare import compare_model
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        heads = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        x = x + nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        return x + self.mlp(x)


for argument in sys.argv[1:]:
    torch.manual_seed(1)
    model = nn.Sequential(nn.Embedding(50, 64), Block(64), nn.Linear(64, 50))
    compare_model(model, torch.randint(50, (2, 24)), argument.split("+")[0], argument.endswith("+train"))
print("ok")
