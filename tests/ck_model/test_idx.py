import gzip

import numpy as np
import pytest

from ck import CkError
from ck_model.data.dataset import read_dataset
from train_bench.graphs import FASHION_5K, idx_bytes, write_odd_dataset

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


@pytest.fixture
def folder(tmp_path):
    return write_odd_dataset(tmp_path / "data")


def test_the_bundled_images_are_standardised():
    dataset = read_dataset(FASHION_5K)
    assert dataset.train.images.shape == (5000, 28, 28)
    assert dataset.test.images.shape == (1000, 28, 28)
    inputs = dataset.train.images * dataset.pixel_scale + dataset.pixel_shift
    assert (inputs.mean(), inputs.std()) == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (IMAGES, b"<html>Not found</html>", "not a 3-dimensional IDX file"),
        (IMAGES, idx_bytes(np.ones((53, 11, 13)))[:-1], "declares 53x11x13 values but holds"),
        (IMAGES, gzip.compress(bytes(range(256)), mtime=0)[:-20], "cannot read"),
        (IMAGES, idx_bytes(np.ones((53, 11, 12))), "differ in size"),
        (IMAGES, idx_bytes(np.ones((53, 11, 13))), "same value"),
        (IMAGES, idx_bytes(np.ones((0, 11, 13))), "is empty"),
        (LABELS, idx_bytes(np.ones(52)), "53 train images but 52 labels"),
    ],
    ids=["html", "short", "cut gzip", "size", "constant", "empty", "count"],
)
def test_a_damaged_dataset_is_refused(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(CkError, match=message):
        read_dataset(folder)


def test_a_missing_file_is_named(folder):
    (folder / LABELS).unlink()
    with pytest.raises(CkError, match=f"neither {LABELS} nor"):
        read_dataset(folder)
