"""The examples, run as their docstrings say."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import h5py
import pytest

from support.isolation import PATIENCE, child_environment
from support.servers import wait_until

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, *arguments, launcher=()):
    command = [*launcher, sys.executable, EXAMPLES / example, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_crepe_hears_the_pitch(corpus):
    pytest.importorskip("torch")
    output = run("crepe_torch.py", corpus / "keras2-crepe/model-tiny.h5", "--hertz", "330")
    assert "loaded 13 layers" in output
    assert float(re.search(r"heard (\S+) Hz", output)[1]) == pytest.approx(330, rel=0.01)


@pytest.mark.parametrize(("partitions", "depth"), [("2", 16), ("1", 32)])
def test_cosmoflow_counts_every_particle_once(tmp_path, partitions, depth):
    pytest.importorskip("mpi4py")
    search_path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    mpiexec = shutil.which("mpiexec", path=search_path) or pytest.skip("needs mpiexec")
    arguments = [tmp_path, "--generate", "9", "--partitions", partitions]
    output = run("cosmoflow_mpi.py", *arguments, launcher=[mpiexec, "-n", "2"])
    particles = 0
    for path in tmp_path.glob("*.hdf5"):
        with h5py.File(path) as file:
            particles += file["full"][()].sum(dtype="i8")
    assert f"2 ranks read slabs of (4, {depth}, 32, 32)" in output
    assert f"9 universes hold {particles} particles" in output


@contextlib.contextmanager
def training(folder, epochs):
    """Two ranks under torchrun. They meet in files: torch's TCP store listens everywhere."""
    meeting = Path(tempfile.mkdtemp(dir=folder.parent))
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={meeting}/agent"),
        *("--local-addr=127.0.0.1", EXAMPLES / "train.py", folder, f"--epochs={epochs}"),
        f"--init-method=file://{meeting}/ranks",
    ]
    environment = child_environment(GLOO_SOCKET_IFNAME="lo", TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")
    with open(folder.with_suffix(".log"), "w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.terminate()  # torchrun passes it on, and the ranks die where they are
            process.wait(PATIENCE)


def test_training_that_was_killed_ends_as_unbroken_training_does(tmp_path):
    torch = pytest.importorskip("torch")
    if not find_spec("sklearn"):
        pytest.skip("needs scikit-learn installed")
    broken, unbroken = tmp_path / "broken", tmp_path / "unbroken"
    with training(broken, 10**6) as process:
        wait_until(lambda: (broken / "checkpoint.pt").exists() or process.poll() is not None)
        assert process.poll() is None, broken.with_suffix(".log").read_text()
    stopped = torch.load(broken / "checkpoint.pt")
    epochs = stopped["loader"]["epoch"] + 4
    with training(broken, epochs) as first, training(unbroken, epochs) as second:
        statuses = first.wait(PATIENCE), second.wait(PATIENCE)
    log = broken.with_suffix(".log").read_text()
    assert statuses == (0, 0), log
    assert f"resuming at step {stopped['step']} of" in log
    assert int(re.search(r"(\d+) of 360 held-out digits", log)[1]) > 300
    ends = [torch.load(folder / "checkpoint.pt")["model"] for folder in (broken, unbroken)]
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_distilgpt2_in_shards_gives_the_same_logits(tmp_path):
    if not find_spec("transformers"):
        pytest.skip("needs transformers installed")
    output = run("transformer_shards.py", tmp_path)
    shutil.rmtree(tmp_path)  # pytest would keep its 330 MB
    assert int(re.search(r"(\d+) shards", output)[1]) > 1
    assert "head tied to embedding: True\nlargest difference between logits: 0\n" in output


def test_the_serving_page_opens_with_code_that_runs(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    page = (EXAMPLES.parent / "docs/serving.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    for name, tensor in names["model"].state_dict().items():
        assert tensor.dtype == torch.bfloat16
        assert torch.equal(tensor, names["tensors"][name])
