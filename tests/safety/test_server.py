"""The example server, as a user runs it, through 50 reloads under load."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")

SERVER = Path(__file__).parents[2] / "examples" / "server" / "server.py"
SHAPES = {
    "hidden/kernel": (4, 256),
    "hidden/bias": (256,),
    "output/kernel": (256, 3),
    "output/bias": (3,),
}
INPUTS = [1.0, -2.0, 3.0, 0.5]
PATIENCE = 120
MOST_REQUESTS = 5000  # for each client


def write_model(path, seed, shapes=SHAPES):
    """Return the answer that this model gives."""
    random = np.random.default_rng(seed)
    w = {name: random.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    with h5py.File(path, "w") as file:
        for name, values in w.items():
            file.create_dataset(name, data=values, fletcher32=True)
    hidden = np.maximum(np.array(INPUTS) @ w["hidden/kernel"] + w["hidden/bias"], 0)
    return hidden @ w["output/kernel"] + w["output/bias"]


def flip_a_weight(path):
    with h5py.File(path) as file:
        offset = file["output/kernel"].id.get_chunk_info(0).byte_offset
    data = bytearray(path.read_bytes())
    data[offset + 5] ^= 0x40
    path.write_bytes(data)


DAMAGE = [
    flip_a_weight,
    lambda path: os.truncate(path, path.stat().st_size // 2),
    lambda path: path.write_text("<html>502 Bad Gateway</html>"),
    lambda path: write_model(path, 0, SHAPES | {"output/bias": (1,)}),
]


def post(port, route, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("POST", route, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


@pytest.fixture
def start_server(tmp_path):
    started = []

    def start(model):
        log = tmp_path / "server.log"
        with log.open("w") as output:
            command = [sys.executable, SERVER, model, "--port", "0"]
            started.append(subprocess.Popen(command, stdout=output, stderr=output))
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"127\.0\.0\.1:(\d+) ", log.read_text())):
            assert started[-1].poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        return int(found[1])

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_it_starts_with_a_sample_model(tmp_path, start_server):
    port = start_server(tmp_path / "model.h5")
    status, answer = post(port, "/predict", {"inputs": INPUTS})
    assert (status, answer["version"], len(answer["outputs"])) == (200, 1, 3)
    assert post(port, "/predict", {"inputs": [1]})[0] == 422


@pytest.mark.slow
def test_fifty_reloads_drop_and_mix_nothing(tmp_path, start_server):
    model, draft = tmp_path / "model.h5", tmp_path / "draft.h5"
    expected = {1: write_model(model, seed=1)}
    port = start_server(model)
    stop = threading.Event()

    def ask():
        return post(port, "/predict", {"inputs": INPUTS})

    def keep_asking():
        answers = [ask()]
        while len(answers) < MOST_REQUESTS and not stop.wait(0.01):
            answers.append(ask())
        return answers

    answers = []
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(keep_asking) for _ in range(4)]
        try:
            for turn in range(50):
                answer = write_model(draft, seed=100 + turn)
                is_damaged = turn % 3 == 2
                if is_damaged:
                    DAMAGE[turn // 3 % len(DAMAGE)](draft)
                else:
                    expected[len(expected) + 1] = answer
                os.replace(draft, model)
                status, reply = post(port, "/reload")
                assert status == (422 if is_damaged else 200), reply
                answers.append(ask())
                assert answers[-1][1]["version"] == len(expected)
        finally:
            stop.set()
        for client in clients:
            answers += client.result()

    assert len(answers) > 100
    for status, reply in answers:
        assert status == 200
        np.testing.assert_allclose(reply["outputs"], expected[reply["version"]], atol=1e-2)
