"""Fashion-MNIST (Xiao et al. 2017), from a folder, from Debian's package or by download."""

import gzip
import hashlib
import os
import urllib.request
import zlib
from functools import cache
from http.client import HTTPException
from pathlib import Path

import numpy as np

from imt_gym.errors import TeachingError
from imt_gym.files import atomic_write

FOLDER_VARIABLE = "IMT_GYM_FASHION_MNIST"
DEBIAN = Path("/usr/share/datasets/fashion-mnist")
URL = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/"
SHA256 = {
    "train-images-idx3-ubyte.gz": (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"
    ),
    "train-labels-idx1-ubyte.gz": (
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"
    ),
    "t10k-images-idx3-ubyte.gz": (
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"
    ),
}
MEAN, DEVIATION, VALIDATION_ROWS = 0.286, 0.353, 2000


@cache
def fashion_mnist() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Standardised images (rows, 1, 28, 28) and labels: "train" 58,000, "val" 2,000, "test"."""
    x, y, x_test, y_test = (_read(name) for name in SHA256)
    x, x_test = (
        ((pixels[16:] / np.float32(255) - MEAN) / DEVIATION).reshape(-1, 1, 28, 28)
        for pixels in (x, x_test)
    )
    y, y_test, cut = y[8:].astype(np.int64), y_test[8:].astype(np.int64), -VALIDATION_ROWS
    return {"train": (x[:cut], y[:cut]), "val": (x[cut:], y[cut:]), "test": (x_test, y_test)}


def folder() -> Path:
    """Where the four files are, or will be put."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    usual = DEBIAN if DEBIAN.is_dir() else caches / "imt-gym" / "fashion-mnist"
    return Path(os.environ.get(FOLDER_VARIABLE) or usual)


def _read(name: str) -> np.ndarray:
    path = folder() / name
    source, content = (path, path.read_bytes()) if path.exists() else (URL + name, _download(name))
    # The checksum is of the contents, since packagers compress them anew.
    try:
        values = gzip.decompress(content)
    except EOFError, OSError, zlib.error:
        values = b""
    if hashlib.sha256(values).hexdigest() != SHA256[name]:
        raise TeachingError(f"{source} is damaged, or is not Fashion-MNIST's {name}.")
    if not path.exists():
        with atomic_write(path) as file:
            file.write(content)
    return np.frombuffer(values, np.uint8)


def _download(name: str) -> bytes:
    try:
        with urllib.request.urlopen(URL + name, timeout=30) as response:
            return bytes(response.read())
    except (HTTPException, OSError) as error:
        raise TeachingError(
            f"Fashion-MNIST is not in {folder()}, and {URL + name} cannot be fetched ({error}). "
            f"Install Debian's dataset-fashion-mnist, or set {FOLDER_VARIABLE} to a folder with "
            "its four .gz files."
        ) from error
