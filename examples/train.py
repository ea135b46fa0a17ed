"""Train a small network on scikit-learn's handwritten digits, on several ranks, and resume it.

    torchrun --nproc-per-node 2 examples/train.py digits

Kill it at any time, and run it again: it goes on from its last checkpoint, and ends with the same
weights as if it had not been stopped. The first run writes the digits to the folder, sorted by
label in compressed shards, as real data often is. It needs torch, h5py and scikit-learn.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from tqdm import tqdm

import h5fast

FIELDS = {"image": h5fast.Field("images", scale=1 / 16), "label": "labels"}
STEPS_PER_CHECKPOINT = 25


def write_digits(folder: Path) -> None:
    import h5py
    from sklearn.datasets import load_digits

    digits = load_digits()
    folder.mkdir(parents=True, exist_ok=True)
    for shard, rows in enumerate(np.array_split(np.argsort(digits.target, kind="stable"), 4)):
        with h5py.File(folder / f"shard{shard}.h5", "w") as file:
            images = digits.images[rows].astype("uint8")
            file.create_dataset("images", data=images, chunks=(16, 8, 8), compression="gzip")
            file["labels"] = digits.target[rows]


def train(model: nn.Module, loader: h5fast.Loader, epochs: int, checkpoint: Path) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    stateful = {"model": model, "optimizer": optimizer, "loader": loader}
    is_first, step, steps = dist.get_rank() == 0, 0, epochs * len(loader)
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, thing in stateful.items():
            thing.load_state_dict(saved[name])
        if is_first:
            print(f"resuming at step {step} of {steps}")

    parallel = nn.parallel.DistributedDataParallel(model)
    with tqdm(total=steps, initial=step, unit="step", disable=not is_first) as bar:
        while step < steps:
            for batch in loader:  # each pass is the next epoch, or the rest of a resumed one
                loss = nn.functional.cross_entropy(parallel(batch["image"]), batch["label"])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                step += 1
                bar.set_postfix(loss=loss.item(), refresh=False)
                bar.update()
                if is_first and (step % STEPS_PER_CHECKPOINT == 0 or step == steps):
                    state = {name: thing.state_dict() for name, thing in stateful.items()}
                    torch.save(state | {"step": step}, checkpoint.with_suffix(".new"))
                    checkpoint.with_suffix(".new").replace(checkpoint)  # so it is never half there


def main() -> None:
    parser = argparse.ArgumentParser(description="Train on digits. Run it with torchrun.")
    parser.add_argument("folder", type=Path, help="for the data and the checkpoint")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--init-method", default="env://", help="how torch's ranks find each other")
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start it with: torchrun --nproc-per-node 2")
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", arguments.init_method, rank=rank, world_size=ranks)
    checkpoint, shards = arguments.folder / "checkpoint.pt", str(arguments.folder / "shard*.h5")
    if rank == 0 and not checkpoint.exists():
        write_digits(arguments.folder)
    dist.barrier()

    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    with h5fast.Loader(shards, FIELDS, 256, framework="pt") as everything:
        is_held_out = np.arange(everything.num_samples) % 5 == 0
        held_out = everything.read(np.flatnonzero(is_held_out))
    # The Loader asks torch.distributed which share is this rank's.
    with h5fast.Loader(
        shards, FIELDS, 16, subset=~is_held_out, shuffle=True, framework="pt"
    ) as loader:
        train(model, loader, arguments.epochs, checkpoint)

    if rank == 0:
        right = model(held_out["image"]).argmax(1) == held_out["label"]
        print(f"{right.sum()} of {len(right)} held-out digits are right")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
