"""What the training programs share. None of them imports Muster.

With `--mistake`, rank 1 of a program makes one collective that the other ranks do not make.
"""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 4


def makes_mistake(step):
    return "--mistake" in sys.argv and dist.get_rank() == 1 and step == 2


def small_model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(16, 256), torch.nn.Tanh(), torch.nn.Linear(256, 1))


def small_dataset(rows):
    inputs = torch.randn(rows, 16, generator=torch.Generator().manual_seed(1))
    return torch.utils.data.TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))


def save(**results):
    """Writes this rank's results for the test. The file appears only when it is complete."""
    results["name"] = dist.get_backend()
    results["served_by"] = dist.group.WORLD._get_backend(torch.device("cpu")).name()
    partial = Path(f"rank{dist.get_rank()}.partial")
    partial.write_text(json.dumps(results))
    partial.rename(partial.with_suffix(".json"))


def save_training(parameters, losses):
    parameters = [parameter.detach() for parameter in parameters]
    save(
        losses=losses,
        weight_norms=[parameter.norm().item() for parameter in parameters],
        weight_bytes=sum(parameter.nbytes for parameter in parameters),
    )
