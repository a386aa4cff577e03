"""Trains a small model with DeepSpeed's ZeRO stage 2."""

import deepspeed
import torch
from common import STEPS, makes_mistake, save_training, small_dataset, small_model

deepspeed.init_distributed()
model = small_model()
engine, _, loader, _ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.Adam(model.parameters(), lr=0.01),
    training_data=small_dataset(8 * STEPS * deepspeed.comm.get_world_size()),
    config={
        "train_micro_batch_size_per_gpu": 8,
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 100_000},
    },
)
losses = []
for step, (inputs, targets) in enumerate(loader):
    loss = torch.nn.functional.mse_loss(engine(inputs), targets)
    if makes_mistake(step):
        deepspeed.comm.all_reduce(loss.detach().clone())  # The mistake
    engine.backward(loss)
    engine.step()
    losses.append(loss.item())
save_training(model.parameters(), losses)
deepspeed.comm.destroy_process_group()
