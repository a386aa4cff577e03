"""Trains a small model with Accelerate."""

import torch
from accelerate import Accelerator
from common import STEPS, makes_mistake, save_training, small_dataset, small_model

accelerator = Accelerator(cpu=True)
model = small_model()
model, optimizer, loader = accelerator.prepare(
    model,
    torch.optim.SGD(model.parameters(), lr=0.02),
    torch.utils.data.DataLoader(small_dataset(8 * STEPS * accelerator.num_processes), batch_size=8),
)
losses = []
for step, (inputs, targets) in enumerate(loader):
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    if makes_mistake(step):
        accelerator.gather(loss.detach())  # The mistake
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    losses.append(accelerator.reduce(loss.detach(), "mean").item())
save_training(model.parameters(), losses)
accelerator.end_training()
