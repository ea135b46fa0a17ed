"""Seeded damage to small files. As a program, it reads mutants in its own process:

python -m support.mutants FOLDER FIRST_SEED END_SEED default|untrusted
"""

import random
import resource
import signal
import sys
from pathlib import Path

import numpy as np

import h5fast
from support.everything import read_everything

SECONDS_EACH = 10  # of processor time
MAX_BYTES = 64 << 20


def mutate(originals, seed):
    """Most of a small file is unused zeros, so aim near the bytes that are not."""
    chance = random.Random(seed)
    mutant = bytearray(originals[seed % len(originals)])
    used = np.flatnonzero(np.frombuffer(mutant, "u1"))
    for _ in range(chance.randint(1, 4)):
        place = min(used[chance.randrange(len(used))] + chance.randrange(4), len(mutant) - 1)
        flipped = mutant[place] ^ 1 << chance.randrange(8)
        mutant[place] = chance.choice([flipped, chance.randrange(256), 0, 255])
    return mutant


def fate_of(mutant, trusted):
    """Any exception but h5fast's own, which name the file, ends the program. By default a damaged
    size may ask for more memory than this process is given."""
    errors, expected = [], (h5fast.Error, MemoryError) if trusted else h5fast.Error

    def attempt(call):
        try:
            return call()
        except expected as error:
            assert isinstance(error, MemoryError) or str(error).startswith("<bytearray>"), error
            errors.append(error)

    options = {} if trusted else {"trusted": False, "max_bytes": MAX_BYTES, "threads": 1}
    if file := attempt(lambda: h5fast.File(mutant, **options)):
        with file:
            read_everything(file, attempt)
    return "damaged" if any(isinstance(e, h5fast.FormatError) for e in errors) else "read"


def main(folder, first, end, trust):
    originals = [path.read_bytes() for path in sorted(Path(folder).glob("*.h5"))]
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 16 * MAX_BYTES, -1))
    for seed in range(int(first), int(end)):
        signal.setitimer(signal.ITIMER_PROF, SECONDS_EACH)
        print(fate_of(mutate(originals, seed), trust == "default"), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
