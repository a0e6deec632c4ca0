"""`TeacherLoader` under Lightning (pip install lightning), in one process or several.

python examples/with_lightning.py [CHECKPOINT]
"""

import sys
from typing import Any

import lightning
import torch
from noisy_digits import accuracy, network, training_set
from torch import Tensor

from imt_agents import TeacherLoader

EPOCHS = 10


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, loader: TeacherLoader) -> None:
        super().__init__()
        self.network, self.loader = network(), loader

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self.loader.loss(self.network(batch[0]), batch[1])

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), 0.01)
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    # Lightning keeps only the first process's loader, and loses even that one if the module reads
    # estimated_stepping_batches. So these two hooks do it instead.
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        del checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
        checkpoint["loaders"] = states = [self.loader.state_dict()] * self.trainer.world_size
        if len(states) > 1:
            torch.distributed.all_gather_object(states, states[0])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.loader.load_state_dict(checkpoint["loaders"][self.global_rank])


loader = TeacherLoader(training_set(), batch_size=32, epochs=EPOCHS)
model = Classifier(loader)
saver = lightning.pytorch.callbacks.ModelCheckpoint(
    "checkpoints", "{step}", every_n_train_steps=100, save_top_k=-1
)
trainer = lightning.Trainer(
    max_epochs=EPOCHS, callbacks=[saver], logger=False, enable_progress_bar=False
)
trainer.fit(model, loader, ckpt_path=sys.argv[1] if sys.argv[1:] else None)
print(f"test accuracy {accuracy(model.network):.3f}")
