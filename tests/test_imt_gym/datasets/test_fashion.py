import gzip
import hashlib
import http.client
import io
from pathlib import Path

import numpy as np
import pytest

from imt_gym import TeachingError
from imt_gym.datasets import fashion, load_tasks


def test_a_download_is_checked_and_kept(monkeypatch):
    monkeypatch.setenv(fashion.FOLDER_VARIABLE, "data")
    monkeypatch.setattr(fashion, "SHA256", {"a.gz": hashlib.sha256(b"123").hexdigest()})
    served = [b"123", b"124"]
    monkeypatch.setattr(
        "urllib.request.urlopen", lambda *a, **k: io.BytesIO(gzip.compress(served.pop()))
    )
    with pytest.raises(TeachingError, match="damaged"):
        fashion._read("a.gz")
    assert not Path("data").exists()
    assert fashion._read("a.gz").tobytes() == fashion._read("a.gz").tobytes() == b"123"


@pytest.mark.skipif(not fashion.folder().is_dir(), reason="needs Fashion-MNIST")
def test_three_tenths_of_the_noisy_labels_are_wrong():
    (noisy,), splits = load_tasks("NoisyFashionCnn"), fashion.fashion_mnist()
    assert np.mean(noisy.y_train != splits["train"][1]) == 0.3
    assert (len(noisy.x_train), len(noisy.x_val), len(noisy.x_test)) == (58_000, 2000, 10_000)


def test_the_cluster_families_share_no_task():
    seen, unseen = ({t.x_train[0, 0] for t in load_tasks(n)} for n in ("Clusters", "ClustersTest"))
    assert len(seen) == len(unseen) == 32 and not seen & unseen


def test_a_download_that_is_cut_short_is_named(monkeypatch):
    def cut_short(*_, **__):
        raise http.client.IncompleteRead(b"123", 1000)

    monkeypatch.setenv(fashion.FOLDER_VARIABLE, "data")
    monkeypatch.setattr("urllib.request.urlopen", cut_short)
    with pytest.raises(TeachingError, match="cannot be fetched"):
        fashion._read("a.gz")
