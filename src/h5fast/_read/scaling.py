"""The ``scale`` and ``bias`` of a read: numbers, or arrays that vary along one axis."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._boxes import Box
from .._errors import ShapeError
from .._native._nodes import Node
from .._types.casting import kind_of
from .shapes import Shape

#: Nothing, one number, or a float64 vector with a number for each position on the axis.
Factor = float | NDArray[np.float64] | None


class Scaling(NamedTuple):
    scale: Factor = None
    bias: Factor = None
    #: The axis of the vectors, counted from the end as in broadcasting; 0 if there are none.
    axis: int = 0

    @property
    def is_scaled(self) -> bool:
        return self.scale is not None or self.bias is not None

    def of_item(self, index: int, shape: Shape) -> Scaling:
        """The share of one item of a batch, which has this shape before it is padded."""
        if not self.axis:
            return self
        is_by_item = -self.axis > len(shape)
        part = index if is_by_item else slice(shape[self.axis])
        scale, bias = (f[part] if isinstance(f, np.ndarray) else f for f in (self.scale, self.bias))
        return Scaling(scale, bias, 0 if is_by_item else self.axis)

    def of_box(self, box: Box) -> Scaling:
        """The share of a run along each axis of the result."""
        if not self.axis:
            return self
        part = slice(box[self.axis].start, box[self.axis].stop)
        scale, bias = (f[part] if isinstance(f, np.ndarray) else f for f in (self.scale, self.bias))
        return Scaling(scale, bias, self.axis)

    def reshaped(self, old: Shape, new: Shape) -> Scaling | None:
        """The scaling of the result in a new shape, or None if that lacks the vectors' axis."""
        if not self.axis:
            return self
        wanted = old[self.axis], math.prod(old[self.axis :])
        axes = (a for a in range(-len(new), 0) if (new[a], math.prod(new[a:])) == wanted)
        return next((self._replace(axis=axis) for axis in axes), None)

    def apply(self, values: NDArray[Any], target: np.dtype[Any]) -> NDArray[Any]:
        """Scale as the kernels do: in the target's type, but in no less than float32."""
        working = target.newbyteorder("=") if target.itemsize > 4 else np.dtype("float32")
        shape = (-1,) + (1,) * (-self.axis - 1) if self.axis else ()
        with np.errstate(over="ignore", invalid="ignore"):
            values = values.astype(working, copy=False)
            if self.scale is not None:
                values *= np.asarray(self.scale, working).reshape(shape)
            if self.bias is not None:
                values += np.asarray(self.bias, working).reshape(shape)
        return values


UNSCALED = Scaling()


def as_scaling(node: Node, scale: Any, bias: Any, result: Shape) -> Scaling:
    """Check both arguments against the shape of the result."""
    if scale is None and bias is None:
        return UNSCALED
    scale, scale_axis = _as_factor(node, "scale", scale, result)
    bias, bias_axis = _as_factor(node, "bias", bias, result)
    if scale_axis and bias_axis and scale_axis != bias_axis:
        raise ShapeError(
            f"{node.where}: scale varies along axis {len(result) + scale_axis} of the result and "
            f"bias along axis {len(result) + bias_axis}, but they must share one; add the bias "
            "afterwards"
        )
    return Scaling(scale, bias, scale_axis or bias_axis)


def _as_factor(node: Node, option: str, value: Any, result: Shape) -> tuple[Factor, int]:
    if value is None or type(value) is float:
        return value, 0
    # A list is the one form that a tensor of any type, on any device, will give.
    is_tensor = hasattr(value, "tolist") and not isinstance(value, (np.ndarray, np.generic))
    array = np.asarray(value.tolist() if is_tensor else value)
    is_number = array.dtype.kind == "O" and hasattr(value, "__float__")  # such as a Fraction
    if kind_of(array.dtype) not in ("b", "i", "u", "f") and (array.ndim or not is_number):
        given = f"an array of {array.dtype}" if array.ndim else repr(value)
        raise TypeError(
            f"{node.where}: {option} must be a real number or an array of them, not {given}"
        )
    axes = [axis for axis in range(-array.ndim, 0) if array.shape[axis] != 1]
    if array.ndim > len(result) or any(array.shape[axis] != result[axis] for axis in axes):
        raise ShapeError(
            f"{node.where}: {option} has shape {array.shape}, which does not broadcast to the "
            f"result's shape {result}; {_advice(array.size, result)}"
        )
    if len(axes) > 1:
        raise ShapeError(
            f"{node.where}: {option} has shape {array.shape}, but may vary along only one axis; "
            "apply it to the result instead"
        )
    vector = array.astype(np.float64).ravel()
    return (vector, axes[0]) if axes else (float(vector[0]), 0)


def _advice(count: int, result: Shape) -> str:
    if count not in result:
        return "give one number, or one for each position on an axis"
    axis = result.index(count)
    shape = (count,) + (1,) * (len(result) - axis - 1)
    return f"for axis {axis}, give it the shape {shape}"
