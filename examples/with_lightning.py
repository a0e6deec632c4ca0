"""`TeacherLoader` under Lightning (pip install lightning). The whole run is one epoch."""

from typing import Any

import lightning
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), 0.003)


digits = load_digits()
x, y = torch.tensor(digits.data / 16).float(), torch.tensor(digits.target)
torch.manual_seed(0)
model = Classifier()
loader = TeacherLoader(model, TensorDataset(x[:1400], y[:1400]), steps=500)
trainer = lightning.Trainer(
    max_epochs=1, devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
)
trainer.fit(model, loader)
print(f"test accuracy {(model(x[1400:]).argmax(1) == y[1400:]).float().mean():.3f}")
