"""What a run has found out about each row."""

import numpy as np
import pandas as pd

from imt_gym.replay import ReplayMemory, suspicion


class Report(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that is printed with the line in `attrs["teaching"]`."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.attrs['teaching']}"


def row_report(memory: ReplayMemory, labels: np.ndarray, amounts: dict[str, float]) -> Report:
    rows = memory.by_row
    unseen, suspected = rows.visits[0] == 0, suspicion(memory)[0]
    suggested = np.where(suspected > 0.5, rows.rival[0], labels).astype(int)
    report = Report(
        {
            "times_taught": rows.visits[0].astype(int),
            "suspicion": np.where(unseen, np.nan, suspected),
            "suggested": pd.arrays.IntegerArray(suggested, unseen),
        }
    )
    report.attrs["teaching"] = (
        f"The teacher has moved {amounts['weight_moved']:.0%} of the weight and "
        f"{amounts['draws_moved']:.0%} of the draws, and suspects "
        f"{(report.suspicion > 0.5).sum():,} of the {(~unseen).sum():,} labels that it has seen."
    )
    return report
