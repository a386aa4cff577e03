"""Trains and validates a small model with Lightning, which starts the other ranks itself."""

import argparse

import lightning
import torch
from common import STEPS, makes_mistake, save_training, small_dataset, small_model


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = small_model()
        self.logged = []

    def loss(self, batch):
        inputs, targets = batch
        return torch.nn.functional.mse_loss(self.net(inputs), targets)

    def training_step(self, batch, index):
        loss = self.loss(batch)
        self.log("train_loss", loss, sync_dist=True)
        if makes_mistake(index):
            self.log("largest_input", batch[0].max(), sync_dist=True)  # The mistake
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", self.loss(batch), sync_dist=True)

    def on_train_batch_end(self, *_):
        self.logged.append(self.trainer.callback_metrics["train_loss"].item())

    def on_validation_end(self):
        self.logged.append(self.trainer.callback_metrics["val_loss"].item())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.02)


parser = argparse.ArgumentParser()
parser.add_argument("--devices", type=int)
devices = parser.parse_known_args()[0].devices
model = Regression()
loader = torch.utils.data.DataLoader(small_dataset(8 * STEPS * devices), batch_size=8)
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=devices,
    strategy="ddp",
    max_epochs=1,
    num_sanity_val_steps=0,
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(model, loader, loader)
save_training(model.parameters(), model.logged)
