"""Whole models: every tensor below a group, by one plan."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._errors import DTypeError, Error, LoadReport, ShapeError, TargetError
from .._native._nodes import Node
from .._read import shapes as _shapes
from .._read.dataset import refuse_copy, view_node, why_needs_copy
from .._read.progress import Progress, reporting
from .._read.targets import as_target, memory_of, written
from .._read.transfer import Transfer, read_whole
from .._types import casting as _casting
from .._types.casting import Casting
from . import omissions as _omissions
from .checkpoint import Checkpoint, is_numeric, opened_checkpoint
from .report import gather_faults, name_faults

#: A way to turn a target's name into the file's.
Rename = Mapping[str, str] | Callable[[str], str] | None


class Dtypes(NamedTuple):
    own: np.dtype[Any]
    result: np.dtype[Any]


def load(
    source: Any,
    group: str = ".",
    *,
    names: str | Iterable[str] | None = None,
    dtype: DTypeLike | None = None,
    stored: DTypeLike | None = None,
    copy: bool | None = True,
    progress: Progress = None,
    **options: Any,
) -> dict[str, NDArray[Any]]:
    """Read the numeric datasets below ``group``, keyed by their paths from there.

    ``source`` is an open File or Group, or anything that :class:`File` takes, with its options,
    or shards: a list of those, or the path of a JSON index with a ``weight_map``.
    ``names`` is a list of keys or an ``fnmatchcase`` pattern. ``dtype`` converts floating-point
    datasets only, and ``stored="bfloat16"`` applies to 2-byte opaque ones only. With ``copy=None``,
    data that needs no conversion comes as read-only views of the file; ``False`` insists on that.
    ``progress`` is ``True`` for a bar, or a callable ``(done, total)`` in bytes. One warning names
    the tensors that are left out, such as those behind external links.
    """
    wanted = None if dtype is None else _casting.as_dtype(dtype)
    restated = _casting.as_stored(stored)
    with opened_checkpoint(source, group, options) as checkpoint:
        nodes = checkpoint.choose(names, has_stored=restated is not None)
        dtypes = result_dtypes(nodes, wanted, restated)
        arrays: dict[str, Any] = nodes.copy()  # for the order of its keys
        for key, node in () if copy else arrays.items():
            file = checkpoint.file_of(node)
            if (reason := why_needs_copy(file, node, *dtypes[key])) is None:
                arrays[key] = view_node(file, nodes.pop(key), dtypes.pop(key).own)
            elif copy is False:
                refuse_copy(node, reason)
        results = [found.result for found in dtypes.values()]
        with reporting(progress) as callback:
            copies = read_whole([*nodes.values()], results, checkpoint.threads, restated, callback)
        arrays.update(zip(nodes, copies, strict=True))
        return arrays


def result_dtypes(
    nodes: dict[Any, Node], wanted: np.dtype[Any] | None, stored: np.dtype[Any] | None
) -> dict[Any, Dtypes]:
    """What a whole model's ``dtype=`` and ``stored=`` make of each dataset."""
    dtypes = {}
    known: dict[np.dtype[Any] | None, Dtypes] = {}  # a model has many tensors, of few types
    for key, node in nodes.items():
        number_dtype = node.number_dtype
        if number_dtype is None or (found := known.get(number_dtype)) is None:
            result = own = _casting.source_dtype(node, _casting.stored_for(node, stored))
            if wanted is not None and _casting.kind_of(own) == "f":
                _casting.check_cast(node, own, result := wanted, "same_kind")
            found = known[number_dtype] = Dtypes(own, result)
        dtypes[key] = found
    if stored is not None:
        _omissions.warn_if_stored_is_unused(nodes.values())
    return dtypes


def load_into(
    source: Any,
    targets: Mapping[str, Any],
    group: str = ".",
    *,
    strict: bool = True,
    rename: Rename = None,
    stored: DTypeLike | None = None,
    casting: Casting = "same_kind",
    progress: Progress = None,
    **options: Any,
) -> LoadReport:
    """Fill a mapping of name to buffer, such as a torch ``state_dict()``.

    Every name, shape and type is checked before a byte is written, and one error sums up the
    faults and carries ``.report``. With ``strict``, the file's numeric datasets and the targets
    must match both ways. Targets that are the same memory are written once, and one of their names
    in the file is enough. ``stored="bfloat16"`` also applies to 2-byte integers whose target is
    bfloat16. ``rename`` is a mapping or a callable from a target's name to the file's. The other
    arguments are those of :func:`load`.
    """
    with opened_checkpoint(source, group, options) as checkpoint:
        nodes, unexpected = match_names(checkpoint, targets, rename, has_stored=stored is not None)
        missing = [name for name in targets if name not in nodes]
        if missing:
            filled = {_memory_if_writable(targets[name]) for name in nodes}
            missing = [name for name in missing if _memory_if_writable(targets[name]) not in filled]
        unloaded = set(missing)
        report = LoadReport([name for name in targets if name not in unloaded], missing, unexpected)
        return fill_targets(
            [(name, node, targets[name]) for name, node in nodes.items()],
            report,
            faults=strict_faults(checkpoint.where, report, rename) if strict else (),
            stored=stored,
            casting=casting,
            threads=checkpoint.threads,
            progress=progress,
        )


def match_names(
    checkpoint: Checkpoint, names: Iterable[str], rename: Rename, has_stored: bool
) -> tuple[dict[str, Node], list[str]]:
    """The dataset for each name that has one, and the keys of the tensors that none asked for."""
    unclaimed = dict(checkpoint.datasets())
    nodes = {}
    for name in names:
        if found := checkpoint.find(_name_in_file(checkpoint.where, name, rename)):
            key, nodes[name] = found
            unclaimed.pop(key, None)
    return nodes, [key for key, node in unclaimed.items() if is_numeric(node, has_stored)]


def strict_faults(where: str, report: LoadReport, rename: Rename) -> list[Error]:
    """The faults of a strict load, which give each name as it was sought in the file."""
    missing = [_name_in_file(where, name, rename) for name in report.missing]
    candidates = report.unexpected or report.loaded
    remedy = ""
    if {name.replace(".", "/") for name in missing if "." in name} & set(report.unexpected):
        remedy = "the file has slashes for dots: use h5fast.torch.load_model, or pass rename="
    return name_faults(where, report._replace(missing=missing), candidates, remedy)


def _name_in_file(where: str, name: str, rename: Rename) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{where}: a target's name must be a str, not {name!r}")
    if rename is None:
        return name
    if not isinstance(rename, Mapping) and not callable(rename):
        raise TypeError(f"rename must be a mapping or a callable, not a {type(rename).__name__}")
    renamed = rename.get(name, name) if isinstance(rename, Mapping) else rename(name)
    if not isinstance(renamed, str):
        raise TypeError(f"{where}: rename gave {renamed!r} for {name!r}; it must give a str")
    return renamed


def fill_targets(
    pairs: Iterable[tuple[str, Node, Any]],
    report: LoadReport,
    *,
    faults: Iterable[Error] = (),
    stored: DTypeLike | None = None,
    casting: Casting = "same_kind",
    may_saturate: bool = True,
    reshape: bool = False,
    transposed: Container[str] = (),
    threads: int = 0,
    progress: Progress = None,
) -> LoadReport:
    """Write every ``(name, node, out)`` by one plan, or none of them if anything is at fault."""
    _casting.check_casting(casting)
    restated = _casting.as_stored(stored)
    found = list(faults)
    writes = {}
    outs = []
    integers_to_floats = []
    for name, node, out in pairs:
        try:
            target = as_target(out, node)
        except TargetError as fault:
            found.append(fault)
            continue
        memory = memory_of(target)
        if name in transposed:
            target = target.T
        node_stored = _casting.stored_for(node, restated, target.dtype)
        is_unstated = restated is not None and node_stored is None
        if is_unstated and target.dtype.kind == "f" and _casting.may_be_bits(node):
            integers_to_floats.append(node)
        try:
            _shapes.result_shape(
                node, _shapes.shape_of(node), target.shape, shape=None, reshape=reshape
            )
        except ShapeError as fault:
            found.append(_shapes.mismatch(node, node.shape, target.shape) if node.shape else fault)
        try:
            own = _casting.source_dtype(node, node_stored)
            _casting.check_cast(node, own, target.dtype, casting)
        except DTypeError as fault:
            found.append(fault)
        writes[memory] = node, target, node_stored  # the last wins, as in torch
        outs.append(out)
    if found:
        raise gather_faults(found, report)
    _omissions.warn_integers_kept(integers_to_floats)

    transfer = Transfer(casting if may_saturate else None)
    for node, target, node_stored in writes.values():
        transfer.add(node, selection=None, target=target, stored=node_stored)
    with reporting(progress) as callback:
        transfer.run(threads, callback)
    for out in outs:
        written(out)
    return report


def _memory_if_writable(out: Any) -> object:
    try:
        return memory_of(as_target(out, ""))
    except TargetError:  # it is tied to nothing
        return object()
