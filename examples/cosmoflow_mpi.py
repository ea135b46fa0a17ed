"""One epoch of CosmoFlow-shaped samples, each split between the ranks of an MPI job.

    mpiexec -n 2 python examples/cosmoflow_mpi.py universes --generate 8

Each rank reads only its slab of each universe, widening int16 to float32 on the way. MPI is
needed only to combine the results: h5fast takes a rank and a world size, and sends nothing.
"""

import argparse
from pathlib import Path

import numpy as np
from mpi4py import MPI

from h5fast.layouts import lbann


def generate(folder: Path, count: int, width: int = 32) -> None:
    """Write stand-ins for CosmoFlow's files: particle counts, and four parameters to predict."""
    import h5py

    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for number in range(count):
        with h5py.File(folder / f"universe_{number:04}.hdf5", "w-") as file:
            file["full"] = random.poisson(8, (4, width, width, width)).astype("int16")
            file["unitPar"] = random.uniform(-1, 1, 4)


def main() -> None:
    parser = argparse.ArgumentParser(description="Read an epoch of CosmoFlow samples under MPI.")
    parser.add_argument("folder", type=Path, help="holds a *.hdf5 file for each sample")
    parser.add_argument("--generate", type=int, metavar="N", help="first write N samples there")
    parser.add_argument("--partitions", type=int, help="ranks to a sample (default: all)")
    arguments = parser.parse_args()

    world = MPI.COMM_WORLD
    if arguments.generate and world.rank == 0:
        generate(arguments.folder, arguments.generate)
    world.Barrier()

    partitions = arguments.partitions or world.size
    samples = lbann.Samples(
        sorted(arguments.folder.glob("*.hdf5")),
        data="full",
        responses="unitPar",
        partitions=partitions,
        rank=world.rank,
        world_size=world.size,
        shuffle=True,
    )

    # The ranks that share a sample see the same batches, so they can reduce in step.
    sharing = world.Split(world.rank // partitions)
    universes, particles = 0, 0.0
    for batch in samples.batches(batch_size=4, epoch=0):
        per_universe = sharing.allreduce(batch.data.sum(axis=(1, 2, 3, 4), dtype="float64"))
        if sharing.rank == 0:
            universes += len(batch.responses)
            particles += per_universe.sum()

    universes, particles = world.reduce(universes), world.reduce(particles)
    if world.rank == 0:
        print(f"{world.size} ranks read slabs of {samples.slab_shape} out of {samples.shape}")
        print(f"{universes} universes hold {particles:.0f} particles")


if __name__ == "__main__":
    try:
        main()
    except Exception:
        import traceback

        traceback.print_exc()
        MPI.COMM_WORLD.Abort(1)  # or the other ranks would wait for this one for ever
