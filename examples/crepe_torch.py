"""Load CREPE's Keras weights into a torch module, and ask it the pitch of a tone.

    python examples/crepe_torch.py model-tiny.h5 --hertz 440

model-tiny.h5 comes with CREPE (github.com/marl/crepe). Keras and torch order a kernel's axes
differently, so each target is a permuted view of the parameter: h5fast transposes as it reads.
"""

import argparse
import math

import torch
from torch import nn

from h5fast.layouts import keras

SAMPLE_RATE = 16_000
FRAME = 1024


class Block(nn.Sequential):
    def __init__(self, inputs: int, filters: int, width: int, stride: int) -> None:
        super().__init__()
        padding = width - stride  # Keras's "same"
        self.pad = nn.ConstantPad1d((padding // 2, padding - padding // 2), 0.0)
        self.conv = nn.Conv1d(inputs, filters, width, stride)
        self.relu = nn.ReLU()
        self.norm = nn.BatchNorm1d(filters, eps=1e-3)
        self.pool = nn.MaxPool1d(2)


class TinyCrepe(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            Block(1, 128, 512, 4),
            Block(128, 16, 64, 1),
            Block(16, 16, 64, 1),
            Block(16, 16, 64, 1),
            Block(16, 32, 64, 1),
            Block(32, 64, 64, 1),
        )
        self.classifier = nn.Linear(256, 360)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        features = self.blocks(frames[:, None, :])
        return self.classifier(features.transpose(1, 2).flatten(1)).sigmoid()


def keras_layers(model: TinyCrepe) -> dict[str, list[torch.Tensor]]:
    """Views of the model's tensors, with Keras's names, order and axes."""
    layers = {"classifier": [model.classifier.weight.T, model.classifier.bias]}
    for number, block in enumerate(model.blocks, 1):
        conv, norm = block.conv, block.norm
        # (filters, inputs, width) seen as (width, 1, inputs, filters)
        layers[f"conv{number}"] = [conv.weight.permute(2, 1, 0).unsqueeze(1), conv.bias]
        layers[f"conv{number}-BN"] = [norm.weight, norm.bias, norm.running_mean, norm.running_var]
    return layers


def pitch(model: TinyCrepe, frame: torch.Tensor) -> float:
    """In hertz. The model's 360 bins are 20 cents apart; average those around the strongest."""
    with torch.no_grad():
        salience = model(((frame - frame.mean()) / frame.std())[None])[0]
    peak = int(salience.argmax())
    bins = torch.arange(max(0, peak - 4), min(360, peak + 5))
    cents = 1997.3794 + 20 * float((salience[bins] * bins).sum() / salience[bins].sum())
    return 10 * 2 ** (cents / 1200)


def main() -> None:
    parser = argparse.ArgumentParser(description="Estimate a tone's pitch with CREPE.")
    parser.add_argument("weights", help="CREPE's model-tiny.h5")
    parser.add_argument("--hertz", type=float, default=440.0, help="the tone to play")
    arguments = parser.parse_args()

    model = TinyCrepe().eval()
    report = keras.load_weights(arguments.weights, keras_layers(model))
    print(f"loaded {len(report.loaded)} layers")

    tone = torch.sin(2 * math.pi * arguments.hertz / SAMPLE_RATE * torch.arange(FRAME))
    print(f"played {arguments.hertz:.1f} Hz, heard {pitch(model, tone):.1f} Hz")


if __name__ == "__main__":
    main()
