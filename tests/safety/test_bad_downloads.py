"""What arrives in place of a model."""

import gzip
import io
import os

import h5py
import numpy as np
import pytest

import h5fast


def model():
    with h5py.File(image := io.BytesIO(), "w") as file:
        file["x"] = np.arange(10_000)
    return image.getvalue()


IMPOSTORS = {
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "html": (b"\n<!DOCTYPE html>\n<html><body>404</body></html>", "HTML.*download"),
    "gzip": (gzip.compress(model()), "gzip.*(gunzip|decompress)"),
    "empty": (b"", "empty"),
    "cut off": (model()[:50_000], f"50,?000.*{len(model()) // 1000},?{len(model()) % 1000:03}"),
}


@pytest.mark.parametrize("kind", IMPOSTORS)
def test_the_error_says_what_it_is_and_what_to_do(tmp_path, capfd, kind):
    content, advice = IMPOSTORS[kind]
    (tmp_path / "model.h5").write_bytes(content)
    with pytest.raises(h5fast.FormatError, match=f"(?i)model.h5: .*{advice}"):
        h5fast.load(tmp_path / "model.h5")
    with pytest.raises(h5fast.FormatError, match=f"(?i){advice}"):
        h5fast.load(content)
    assert capfd.readouterr() == ("", "")


def test_a_pipe_or_a_folder_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.h5")
    with pytest.raises(OSError, match="pipe.h5"):
        h5fast.File(tmp_path / "pipe.h5")
    with pytest.raises(IsADirectoryError):
        h5fast.File(tmp_path)
