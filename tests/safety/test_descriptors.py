"""What is kept open for convenience gives way when descriptors run short."""

import json

import h5py
import numpy as np
import pytest

from support.isolation import run_python

SHARDS = 80
PRELUDE = f"""
    import os, resource, sys, numpy as np, h5fast
    os.chdir(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    paths = [f"{{number}}.h5" for number in range({SHARDS})]
    expected = list(range({SHARDS}))
"""


@pytest.fixture
def folder(tmp_path):
    layout = h5py.VirtualLayout((SHARDS, 1), "i8")
    with h5py.File(tmp_path / "all.h5", "w") as top:
        for number in range(SHARDS):
            with h5py.File(tmp_path / f"{number}.h5", "w") as file:
                file[f"w{number}"] = np.array([number], "i8")
            layout[number] = h5py.VirtualSource(f"{number}.h5", f"w{number}", (1,))
            top[f"w{number}"] = h5py.ExternalLink(f"{number}.h5", f"w{number}")
        top.create_virtual_dataset("virtual", layout)
    index = {"weight_map": {f"w{number}": f"{number}.h5" for number in range(SHARDS)}}
    (tmp_path / "index.json").write_text(json.dumps(index))
    return tmp_path


def test_more_shards_than_descriptors(folder):
    code = """
    def check(tensor):
        assert [tensor(f"w{number}")[0] for number in expected] == expected

    for options in {}, {"copy": False}, {"mmap": True}, {"accelerate": False}:
        check(h5fast.load(paths, **options).get)
    targets = {f"w{number}": np.zeros(1, "i8") for number in expected}
    h5fast.load_into("index.json", targets)
    check(targets.get)
    with h5fast.safe_open("index.json", "numpy") as model:
        check(model.get_tensor)
        os.replace("0.h5", paths[-1])
        try:
            model.get_tensor(f"w{expected[-1]}")
        except h5fast.FileChangedError as error:
            print(error)
    """
    assert f"{SHARDS - 1}.h5" in run_python(PRELUDE + code, folder)


def test_more_linked_files_than_descriptors(folder):
    code = """
    file = h5fast.File("all.h5")
    linked = [file[f"w{number}"] for number in expected]
    print([dataset[0] for dataset in linked] == expected)
    """
    assert run_python(PRELUDE + code, folder) == "True"


def test_virtual_sources_make_room_for_other_files(folder):
    code = """
    virtual = h5fast.File("all.h5")["virtual"]
    assert virtual[:, 0].tolist() == expected
    files = [h5fast.File(path) for path in paths[:54]]
    print(virtual[:, 0].tolist() == expected)
    """
    assert run_python(PRELUDE + code, folder) == "True"


def test_more_keras_shards_than_descriptors(tmp_path):
    for number in range(SHARDS):
        with h5py.File(tmp_path / f"{number}.weights.h5", "w") as file:
            file[f"layers/dense_{number}/vars/0"] = [float(number)]
    shards = {f"/layers/dense_{number}/vars": [f"{number}.weights.h5"] for number in range(SHARDS)}
    (tmp_path / "model.weights.json").write_text(json.dumps({"weight_map": shards}))
    code = """
    layers = h5fast.layouts.keras.read_weights("model.weights.json")
    print([layers[f"layers/dense_{number}"][0][0] for number in expected] == expected)
    """
    assert run_python(PRELUDE + code, tmp_path) == "True"
