"""Fine-tuning a Hugging Face text model with `TeacherLoader` (pip install transformers).

The reviews are made from templates, and a fifth of their labels are flipped. The loader's report
should find those.
"""

import itertools

import numpy as np
import torch
import transformers
from sklearn.metrics import roc_auc_score

from imt_agents import TeacherLoader

NAME = "sentence-transformers/all-MiniLM-L6-v2"
THINGS = "film", "meal", "hotel", "book", "concert", "phone", "course", "journey"
VERDICTS = (
    ("awful", "dull", "a waste of money", "disappointing", "a mess"),
    ("wonderful", "superb", "worth every penny", "delightful", "a joy"),
)
FORMS = "The {} was {}.", "I found this {} {}.", "Honestly, that {} is {}.", "What a {}: {}!"

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
torch.manual_seed(0)
model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=2).train()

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
loader = TeacherLoader(model, dataset, steps=50, batch_size=8, plain_steps=25, collate_fn=padding)
optimizer = torch.optim.AdamW(model.parameters(), 5e-5)
for batch in loader:
    labels = batch.pop("labels")  # the model would take soft labels for a multi-label task
    loss = torch.nn.functional.cross_entropy(model(**batch).logits, labels)
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()

print(f"flipped labels are found with AUC {roc_auc_score(flipped, loader.report().suspicion):.3f}")
