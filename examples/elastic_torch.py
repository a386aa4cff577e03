"""Fine-tunes a language model on Python's manual, and goes on while ranks die and join.

    muster run -n 3 --restarts 100 -- python elastic_torch.py

Kill any rank while it runs. It needs `transformers`, unless you pass --small.
elastic_chaos.py disturbs this program at random, and checks the result.
"""

import argparse
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import nn

import muster.torch

# The number of samples in a step, for all ranks together, and the number of tokens in a sample.
BATCH, LENGTH = 8, 16


def load(small: bool) -> tuple[nn.Module, torch.Tensor]:
    """Returns the model, and a matrix with one sample in each row."""
    text = "\n".join(topics.values())[:50_000]
    net: nn.Module
    if small:
        net = nn.Sequential(
            nn.Embedding(256, 64), nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 256)
        )
        tokens = list(text.encode())
    else:
        import transformers

        name = "distilbert/distilgpt2"
        no_dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
        model = transformers.AutoModelForCausalLM.from_pretrained(name, **no_dropout)
        model.get_input_embeddings().requires_grad_(False)
        net = model.train()
        tokens = transformers.AutoTokenizer.from_pretrained(name)(text, verbose=False).input_ids
    return net, torch.tensor(tokens).unfold(0, LENGTH, LENGTH)


def loss_of(net: nn.Module, samples: torch.Tensor) -> torch.Tensor:
    output = net(samples[:, :-1])
    logits = getattr(output, "logits", output)
    return nn.functional.cross_entropy(logits.flatten(0, 1), samples[:, 1:].flatten())


def make_optimizer(net: nn.Module, steps: int) -> tuple[torch.optim.Optimizer, Any]:
    optimizer = torch.optim.SGD(net.parameters(), lr=0.02, momentum=0.9)
    return optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)


def train(net: nn.Module, data: torch.Tensor, steps: int, **options: Any) -> None:
    optimizer, scheduler = make_optimizer(net, steps)
    with muster.torch.Elastic(net, optimizer, state=[scheduler], **options) as job:
        sampler = muster.torch.ElasticSampler(job, data, BATCH)
        for step in job.steps(steps):
            optimizer.zero_grad()
            # The weight makes all samples count the same, even if the ranks' shares differ in size.
            loss = loss_of(job.model, sampler.load(step)) * sampler.weight(step)
            loss.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            mean_loss = job.average(loss)
            optimizer.step()
            scheduler.step()
            if job.committed and job.rank == 0:
                print(f"step {step:4}  ranks {job.size}  loss {mean_loss:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes distilgpt2 while ranks come and go")
    parser.add_argument("--small", action="store_true", help="train a small built-in model instead")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--min-size", type=int, default=1)
    parser.add_argument("--max-size", type=int, default=4)
    args = parser.parse_args()
    train(*load(args.small), args.steps, min_size=args.min_size, max_size=args.max_size)


if __name__ == "__main__":
    main()
