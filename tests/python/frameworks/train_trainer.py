"""Fine-tunes distilgpt2 with Hugging Face's Trainer."""

from common import STEPS, makes_mistake, save_training
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

MODEL = "distilbert/distilgpt2"


class Mistake(TrainerCallback):
    def on_step_begin(self, args, state, control, **kwargs):
        if makes_mistake(state.global_step):
            trainer.accelerator.wait_for_everyone()  # The mistake


tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)
texts = [f"The sum of {n} and {n + 3} is {2 * n + 3}, as we all know." for n in range(24)]
tokens = tokenizer(texts, truncation=True, max_length=12)["input_ids"]
arguments = TrainingArguments(
    output_dir="output",
    use_cpu=True,
    max_steps=STEPS,
    per_device_train_batch_size=2,
    logging_steps=1,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
)
trainer = Trainer(
    model,
    arguments,
    train_dataset=[{"input_ids": ids, "labels": ids} for ids in tokens],
    callbacks=[Mistake()],
)
trainer.train()
losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
save_training(model.parameters(), losses)
trainer.accelerator.end_training()
