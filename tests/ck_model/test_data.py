"""The readers of arrays, images, tables and text."""

import csv
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from ck import CkError
from ck_model.data.columns import SelectedRows
from ck_model.data.dataset import InputSpec
from ck_model.data.options import DataOptions
from ck_model.data.reading import read_data

COLOURS = {"blue": (0, 0, 250), "red": (250, 0, 0)}
few = settings(max_examples=40)


def read(path, *sample, dtype="float", **options):
    spec = InputSpec("x", dtype, sample)
    return read_data(path, [spec], DataOptions(**options), path.parent / ".cache")


def read_content(name, content, *sample, **options):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        return read(path, *sample, **options)


def everything(dataset):
    """The inputs and labels of a dataset whose test part was held out, in the file's order."""
    return dataset.train.images.column[:], dataset.train.labels.column[:]


def write_images(folder, count=3):
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            Image.new("RGB", (9 + number, 6), colour).save(folder / name / f"{number}.png")
    return folder


def test_a_seeded_tenth_is_held_out_of_a_mapped_file(tmp_path):
    np.savez(file := tmp_path / "a.npz", x=np.arange(50.0)[:, None], y=np.arange(50))
    first, again, other = (read(file, 1, seed=seed) for seed in (1, 1, 2))
    train, test = (part.labels[:].tolist() for part in (first.train, first.test))
    assert (len(test), sorted(train + test)) == (5, [*range(50)])
    assert again.test.labels[:].tolist() == test != other.test.labels[:].tolist()
    assert first.test.images[:].ravel().tolist() == test
    assert (first.pixel_scale, first.pixel_shift) == (1, 0)
    assert isinstance(first.train.images, SelectedRows)
    assert isinstance(first.train.images.column.base, np.memmap)


def test_a_changed_file_is_read_again(tmp_path):
    for value in 1.0, 2.0:
        np.savez(tmp_path / "a.npz", x=np.full((4, 1), value), y=np.arange(4))
        assert read(tmp_path / "a.npz", 1).train.images[:].mean() == value


def test_colour_arrays_are_laid_out_and_scaled_as_the_model_expects(tmp_path):
    x, y = np.arange(120, dtype=np.uint8).reshape(2, 4, 5, 3), np.arange(2)
    np.savez_compressed(tmp_path / "a.npz", x_train=x, y_train=y, x_test=x[:1], y_test=y[:1])
    dataset = read(tmp_path / "a.npz", 3, 4, 5, pretrained=True)
    assert np.array_equal(dataset.train.images, x.transpose(0, 3, 1, 2))
    assert len(dataset.test.labels) == 1
    assert dataset.pixel_shift[0] == pytest.approx(-0.485 / 0.229)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.zeros((4, 3))}, "has shape 2, but the samples of x in .*a.npz are 3"),
        ({"x": np.float32([[0, 0], [0, 0], [np.nan, 0], [0, 0]])}, "a.npz, row 2: x holds nan"),
        ({"y": np.zeros(3)}, "4 rows in x but 3 in y"),
        ({"y": np.array([*"abcd"])}, "not real numbers"),
        ({"y": np.array([None] * 4)}, "cannot read y"),
        ({"x_test": np.zeros((4, 2))}, "has no array y_test"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, changes, message):
    np.savez(tmp_path / "a.npz", **{"x": np.zeros((4, 2)), "y": np.zeros(4)} | changes)
    with pytest.raises(CkError, match=message):
        read(tmp_path / "a.npz", 2)


@few
@given(st.integers(0, 600), st.integers(1, 255), st.booleans())
def test_a_damaged_archive_is_refused_or_reads_the_same(position, flip, is_cut):
    x = np.arange(8.0).reshape(4, 2)
    with tempfile.TemporaryFile() as file:
        np.savez_compressed(file, x=x, y=np.arange(4))
        file.seek(0)
        content = bytearray(file.read())
    content[position % len(content)] ^= flip
    try:
        dataset = read_content("a.npz", content[: position if is_cut else None], 2)
    except CkError:
        return
    assert np.array_equal(everything(dataset)[0], x)


def test_images_are_resized_and_their_classes_sorted(tmp_path):
    folder = write_images(tmp_path / "data")
    for stray in ".DS_Store", "README.md", "notes.txt", "red/Thumbs.db", "red/0.json":
        (folder / stray).write_text("not an image")
    dataset = read(folder, 3, None, None, size=4, mean="0.5", std="0.25")
    pixels, labels = everything(dataset)
    assert (dataset.class_names, labels.tolist()) == (("blue", "red"), [0, 0, 0, 1, 1, 1])
    assert pixels.shape == (6, 3, 4, 4)
    assert pixels[[0, 5], :, 2, 2].tolist() == [[0, 0, 250], [250, 0, 0]]
    assert (dataset.pixel_scale, dataset.pixel_shift) == pytest.approx((4 / 255, -2))


def test_an_image_is_read_as_a_viewer_shows_it(tmp_path):
    folder = write_images(tmp_path / "data", 1)
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(folder / "red/1.png")
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(folder / "red/2.png")
    (exif := Image.Exif())[0x0112] = 3  # upside down
    Image.fromarray(np.uint8([[0, 0], [200, 200]])).save(folder / "red/3.png", exif=exif)
    pixels, _ = everything(read(folder, 2, 2, 3))
    assert pixels[2:, 0, 0].tolist() == [[255] * 3, [128] * 3, [200] * 3]


def test_a_test_folder_is_the_test_part(tmp_path):
    write_images(tmp_path / "data/train", 3), write_images(tmp_path / "data/val", 1)
    dataset = read(tmp_path / "data", 3, 2, 2)
    assert (len(dataset.train.labels), dataset.test.labels.tolist()) == (6, [0, 1])


def test_folders_that_may_not_be_classes_are_refused(tmp_path):
    write_images(tmp_path / "data/learn"), write_images(tmp_path / "data/check")
    with pytest.raises(CkError, match="may be check, learn or blue, red"):
        read(tmp_path / "data", 3, 2, 2)
    (tmp_path / "data/learn/labels.csv").write_text("file,label")
    with pytest.raises(CkError, match=r"is not one dataset: it holds labels\.csv"):
        read(tmp_path / "data/learn", 3, 2, 2)


def test_a_broken_image_is_named(tmp_path):
    file = write_images(tmp_path / "data") / "red/1.png"
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(CkError, match=r"cannot read the image .*red/1\.png"):
        read(tmp_path / "data", 3, 2, 2)


@few
@given(
    rows=st.lists(
        st.tuples(
            *[st.floats(width=32, allow_nan=False, allow_infinity=False)] * 2,
            st.sampled_from(["cat", "big dog", 'a "b", c', "é;"]),
        ),
        min_size=2,
        max_size=6,
    ),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    header=st.sampled_from([[], [("width", "height", "kind")]]),
)
@example(
    rows=[(0.0, 0.0, "é;"), (0.0, 0.0, "cat")],
    separator=",",
    ending="\n",
    quoting=csv.QUOTE_ALL,
    encoding="utf-8",
    header=[],
)
def test_a_table_reads_as_it_was_written(rows, separator, ending, quoting, encoding, header):
    with tempfile.TemporaryFile("w+", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
        writer.writerows(header + rows)
        file.seek(0)
        dataset = read_content("a.csv", file.read().encode(encoding), 2)
    features, labels = everything(dataset)
    names = [dataset.class_names[label] for label in labels]
    assert [(*row, name) for row, name in zip(features.tolist(), names, strict=True)] == rows


@few
@given(st.lists(st.sampled_from([*'01.,;"\n\n\t -ex\0²٣', "label", "1,2,0\n", "nan"]), max_size=30))
def test_any_text_is_a_table_or_is_refused(pieces):
    try:
        features, labels = everything(read_content("a.csv", "".join(pieces).encode(), None))
    except CkError:
        return
    assert len(features) == len(labels)
    assert np.isfinite(features).all()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5,2,0\n3,4,1\n", {}),
        ("Label,x,y\n0,1.5,2\n1,3,4\n", {}),
        ("a,kind,b\n1.5,0,2\n3,1,4\n", {"label_column": "kind"}),
        ("0,1.5,2\n1,3,4\n", {"label_column": "1"}),
        (",a,b,c\n0,1.5,2,0\n1,3,4,1\n", {}),
        ("Measurements\n\na;b;c\n1,5;2;0\n;;\n3;4;1\n", {}),
    ],
)
def test_the_labels_and_features_of_a_table_are_found(text, options):
    features, labels = everything(read_content("a.csv", text.encode(), 2, **options))
    assert (features.tolist(), labels.tolist()) == ([[1.5, 2], [3, 4]], [0, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,0\n3,x,1\n", "line 3: column 'b' holds 'x'"),
        ("1,2,0\n3,4,1\n5,1\n", "line 3: 2 values where the table has 3"),
        ("1,2,0\n3,4,NA\n5,6,1\n", "line 2: the label in column 3 is missing"),
        ("1,234;2;0\n3;4;1\n", "may mark decimals or thousands"),
        ("1,2,cat\n3,4,Cat\n", "line 2: .* an earlier one is 'cat'"),
        ("1,2,3,0\n3,4,5,1\n", "has shape 2, but .* has 3 features"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(text, message):
    with pytest.raises(CkError, match=message):
        read_content("a.csv", text.encode(), 2)


@few
@given(st.text(st.sampled_from("a é\r\n語😀"), min_size=9), st.integers(1, 4))
def test_each_byte_of_a_text_is_labelled_with_the_next(text, length):
    dataset = read_content("a.txt", text.encode("utf-8-sig"), length, dtype="int")
    tokens, labels = (part.tobytes() for part in everything(dataset))
    whole = text.encode()
    assert (tokens, labels) == (whole[: len(tokens)], whole[1 : len(tokens) + 1])
    assert len(whole) - len(tokens) <= length


def test_a_tokenizer_gives_all_its_tokens_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("ck_model.data.text.BLOCK_CHARACTERS", 16)
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "one": 1, "three": 300}, "unk_token": "?"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "a.txt").write_text("one three two\n" * 9)
    tokens, _ = everything(read(tmp_path / "a.txt", None, dtype="int", sequence_length=3))
    assert tokens.tolist() == [[1, 300, 0]] * 8


def test_a_validation_part_is_the_test_part(tmp_path):
    x, y = np.eye(12, dtype="f4"), np.arange(12) % 2
    np.savez(tmp_path / "a.npz", x_train=x[:9], y_train=y[:9], x_val=x[9:], y_val=y[9:])
    assert read(tmp_path / "a.npz", 12).test.labels[:].tolist() == [1, 0, 1]
