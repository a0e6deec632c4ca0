"""Fine-tuning a Hugging Face model with `Trainer` (pip install transformers accelerate).

python examples/with_transformers.py [CHECKPOINT]

The reviews are made from templates, and a fifth of their labels are flipped. The loader's report
should find those.
"""

import itertools
import sys
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.metrics import f1_score

from imt_agents import TeacherLoader

NAME, EPOCHS = "sentence-transformers/all-MiniLM-L6-v2", 3
THINGS = "film", "meal", "hotel", "book", "concert", "phone", "course", "journey"
VERDICTS = (
    ("awful", "dull", "a waste of money", "disappointing", "a mess"),
    ("wonderful", "superb", "worth every penny", "delightful", "a joy"),
)
FORMS = "The {} was {}.", "I found this {} {}.", "Honestly, that {} is {}.", "What a {}: {}!"

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
reviews = [
    (form.format(thing, verdict), label)
    for label, verdicts in enumerate(VERDICTS)
    for form, thing, verdict in itertools.product(FORMS, THINGS, verdicts)
]
flipped = np.random.default_rng(0).random(len(reviews)) < 0.2
dataset = [
    {**tokenizer(text), "labels": label ^ int(flip)}
    for (text, label), flip in zip(reviews, flipped, strict=True)
]
padding = transformers.DataCollatorWithPadding(tokenizer)
loader = TeacherLoader(dataset, batch_size=16, epochs=EPOCHS, collate_fn=padding)


class TaughtTrainer(transformers.Trainer):  # type: ignore[misc]
    def get_train_dataloader(self) -> TeacherLoader:
        return loader

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, **_: Any
    ) -> Any:
        outputs = model(**inputs)
        loss = loader.loss(outputs.logits, inputs["labels"])
        return (loss, outputs) if return_outputs else loss


class SaveLoader(transformers.TrainerCallback):  # type: ignore[misc]
    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = f"{args.output_dir}/checkpoint-{state.global_step}"
        torch.save(loader.state_dict(), f"{folder}/loader-{args.process_index}.pt")


settings = transformers.TrainingArguments(
    "checkpoints", num_train_epochs=EPOCHS, learning_rate=1e-4, save_steps=50, report_to=[]
)
torch.manual_seed(0)
model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2)
trainer = TaughtTrainer(model, settings, train_dataset=dataset, callbacks=[SaveLoader()])
trainer.model_accepts_loss_kwargs = False  # our loss is a mean, so accumulation must divide it

checkpoint = sys.argv[1] if sys.argv[1:] else None
if checkpoint:
    loader.load_state_dict(torch.load(f"{checkpoint}/loader-{settings.process_index}.pt"))
trainer.train(checkpoint)
print(f"flipped labels are found with F1 {f1_score(flipped, loader.report().suspicion > 0.5):.3f}")
