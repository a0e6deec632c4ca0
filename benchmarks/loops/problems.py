"""The networks and data that are reported on. None of them was used to design the teacher."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from imt_gym.datasets.clusters import with_wrong_labels
from imt_gym.datasets.fashion import fashion_mnist
from imt_gym.datasets.images import small_cnn
from loops.training import Problem

LETTERS = "/usr/lib/R/site-library/mlbench/data/LetterRecognition.rda"
"""Frey and Slate 1991, from Debian's r-cran-mlbench."""
ENCODER, WEAK_ROWS = "sentence-transformers/all-MiniLM-L6-v2", 200


def dense(inputs: int, classes: int) -> Callable[[], nn.Module]:
    def network() -> nn.Module:
        hidden = nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(128, classes))

    return network


@cache
def fashion() -> Problem:
    train, validation, test = (
        (torch.from_numpy(x), torch.from_numpy(y)) for x, y in fashion_mnist().values()
    )
    return Problem(lambda: small_cnn(seed=torch.initial_seed()), train, validation, test, train[1])


def corrupted(problem: Problem, pairwise: bool = False) -> Problem:
    """30% of the training labels are moved to another class."""
    x, y = problem.train
    wrong = with_wrong_labels(y.numpy(), 0.3, np.random.default_rng(0), pairwise)
    return replace(problem, train=(x, torch.tensor(wrong)))


def confusable_letters() -> Problem:
    """14,000 rows, of which a fifth are given the class whose mean is nearest to their own's."""
    import rdata

    table = rdata.read_rda(LETTERS, default_encoding="ascii")["LetterRecognition"]
    y = torch.tensor(table.pop("lettr").cat.codes.to_numpy()).long()
    x = torch.tensor(table.to_numpy()).float()
    x = (x - x[:14_000].mean(0)) / x[:14_000].std(0)
    parts = (torch.split(a, [14_000, 2000, 4000]) for a in (x, y))
    (x, y), validation, test = zip(*parts, strict=True)
    means = torch.stack([x[y == k].mean(0) for k in range(26)])
    nearest = torch.cdist(means, means).fill_diagonal_(torch.inf).argmin(1)
    moved = torch.rand(len(y), generator=torch.Generator().manual_seed(0)) < 0.2
    return Problem(dense(16, 26), (x, nearest[y].where(moved, y)), validation, test, y)


def news(files: list[Path], out: Path, weak: bool) -> Problem:
    """NoisyAG-News as sentence embeddings, labelled by its crowd or by a bag-of-words model.

    That model learns from 200 true labels. Those rows, and 1,000 to validate, leave the pool.
    """
    train, test = (pd.read_csv(file) for file in files)
    train = train.sample(frac=1, random_state=0)
    vectors = _embedded([*train.text, *test.text], out / "news.npy")
    x, x_test = vectors[: len(train)], vectors[len(train) :]
    mean, scale, given = x.mean(0), x.std(0).mean() * 2, train.label.to_numpy()
    if weak:
        words = TfidfVectorizer(sublinear_tf=True, stop_words="english").fit_transform(train.text)
        model = LogisticRegression(alpha=0.01).fit(words[:WEAK_ROWS], train["gt"][:WEAK_ROWS])
        given = model.predict(words)
    x, y, cut = (x - mean) / scale, torch.tensor(train["gt"].to_numpy()), WEAK_ROWS + 1000
    tested = (x_test - mean) / scale, torch.tensor(test["gt"].to_numpy())
    validation = x[WEAK_ROWS:cut], y[WEAK_ROWS:cut]
    return Problem(dense(384, 4), (x[cut:], torch.tensor(given[cut:])), validation, tested, y[cut:])


def _embedded(texts: list[str], file: Path) -> Tensor:
    if not file.exists():
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
        encoder = transformers.AutoModel.from_pretrained(ENCODER)
        vectors = np.zeros((len(texts), 384), np.float32)
        for rows in np.array_split(np.argsort([*map(len, texts)]), len(texts) // 64):
            batch = tokenizer(
                [texts[row] for row in rows], padding=True, truncation=True, max_length=48
            ).convert_to_tensors("pt")
            with torch.no_grad():
                words, mask = encoder(**batch).last_hidden_state, batch.attention_mask[..., None]
            vectors[rows] = (words * mask).sum(1) / mask.sum(1)
        np.save(file, vectors)
    return torch.from_numpy(np.load(file))
