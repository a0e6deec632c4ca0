"""How much data a task may hold."""

from imt_gym.errors import TeachingError

MAX_VALUES = 200_000_000
MAX_FEATURES = 5000
MAX_CLASSES = 1000


def check_size(rows: int, columns: int, what: str = "The data", classes: int = 0) -> None:
    if rows * (columns + classes) > MAX_VALUES or columns > MAX_FEATURES:
        labels = f", and {classes:,} classes" if classes else ""
        raise TeachingError(
            f"{what} has {rows:,} rows and {columns:,} columns{labels}. The limits are "
            f"{MAX_VALUES:,} values and {MAX_FEATURES:,} columns: use a sample, or fewer features."
        )
