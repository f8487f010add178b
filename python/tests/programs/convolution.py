"""A training step of a convolutional network, in a script that asks for cuDNN."""

import torch
from compare import compare_model
from torch import nn

torch.manual_seed(2)
torch.backends.cudnn.enabled = torch.backends.cudnn.benchmark = True
layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, groups=8)]
compare_model(nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, 5)), torch.randn(4, 3, 12, 12), "fp32", trains=True)
print("ok")
