"""Write ten seconds of stereo tones, at -9 and -15 dBFS: python make_audio.py FILE.h5"""

import sys

import h5py
import numpy as np

RATE = 44100

if __name__ == "__main__":
    seconds = np.arange(10 * RATE)[:, None] / RATE
    tones = np.sin(2 * np.pi * seconds * [440, 660]) * [0.5, 0.25]
    with h5py.File(sys.argv[1], "w") as file:
        audio = file.create_dataset(
            "audio",
            data=np.round(tones * 32768).astype(np.int16),
            chunks=(4096, 2),
            compression="gzip",
            shuffle=True,
        )
        audio.attrs["sample_rate"] = RATE
