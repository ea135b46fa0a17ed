"""Whole models: every tensor below a group, by one plan."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _engine
from .._engine import FileHandle, Node
from .._errors import DTypeError, Error, NotFoundError, ShapeError, printable
from .._opening import find, opened
from . import casting as _casting
from . import shapes as _shapes
from .casting import Casting
from .dataset import view_node, why_not_viewable
from .progress import Progress, reporting
from .targets import as_array, written

_NUMERIC_CLASSES = frozenset(("integer", "float", "bool", "complex", "enum", "bitfield"))
# Each comparison of two names takes difflib tens of microseconds.
_MOST_COMPARISONS = 20_000


class LoadReport(NamedTuple):
    """What a load into existing buffers matched."""

    #: Targets that were filled.
    loaded: list[str]
    #: Targets that the file lacks.
    missing: list[str]
    #: Names in the file that no target asked for.
    unexpected: list[str]


LoadReport.__module__ = "h5fast"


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

    ``source`` is an open File or Group, or anything that :class:`File` takes, with its options.
    ``names`` is a list of keys or an ``fnmatchcase`` pattern. ``dtype`` converts floating-point
    datasets only, and ``stored="bfloat16"`` speaks of 2-byte opaque ones only. With ``copy=None``,
    data that needs no conversion comes as read-only views of the file; ``False`` insists on that.
    ``progress`` is ``True`` for a bar, or a callable ``(done, total)`` in bytes.
    """
    wanted = None if dtype is None else _casting.as_dtype(dtype)
    restated = _casting.as_stored(stored)
    with opened(source, options) as (handle, start, threads):
        handle, top = find(handle, start, group, "group")
        nodes = _choose(handle, top, names, restated)
        arrays: dict[str, Any] = dict.fromkeys(nodes)
        copied, dtypes, unconverted = {}, [], []
        for key, node in nodes.items():
            if node.number_dtype is None and copy is not False:
                unconverted.append(key)
                continue
            own = _casting.source_dtype(node, _casting.stored_for(node, restated))
            result = own
            if wanted is not None and _engine.number_kind(own) == "f":
                _casting.check_cast(node, own, result := wanted, "same_kind")
            if not copy and _can_view(handle.holder(node), node, own, result, copy):
                arrays[key] = view_node(handle.holder(node), node, own)
            else:
                copied[key] = node
                dtypes.append(result)

        targets = _engine.allocate_whole(list(copied.values()), dtypes)
        plan = _engine.Plan()
        for (key, node), target in zip(copied.items(), targets, strict=True):
            plan.add(node, None, target, _casting.stored_for(node, restated))
            arrays[key] = target
        allocated = plan.nbytes
        for node in map(nodes.__getitem__, unconverted):
            allocated += math.prod(_shapes.shape_of(node)) * node.item_size
            _engine.check_limit(node, allocated)
        with reporting(progress) as callback:
            plan.run(threads, callback, allocated)
        for key in unconverted:
            arrays[key] = _read_unusual(handle.holder(nodes[key]), nodes[key], wanted)
        return arrays


def _read_unusual(handle: FileHandle, node: Node, wanted: np.dtype[Any] | None) -> NDArray[Any]:
    """Numbers that the engine has no kernels for, such as long double."""
    array: NDArray[Any] = _engine.wrap(handle, node).read()
    if wanted is None or array.dtype.kind != "f":
        return array
    _casting.check_cast(node, np.dtype("float64"), wanted, "same_kind")
    converted = _engine.allocate(array.shape, wanted)
    with np.errstate(over="ignore"):
        converted[...] = array
    return converted


def load_into(
    source: Any,
    targets: Mapping[str, Any],
    group: str = ".",
    *,
    strict: bool = True,
    stored: DTypeLike | None = None,
    casting: Casting = "same_kind",
    progress: Progress = None,
    **options: Any,
) -> LoadReport:
    """Fill a mapping of name to buffer, such as a torch ``state_dict()``.

    Every name, shape and type is checked before a byte is written, and one error lists all the
    faults and carries ``.report``. With ``strict``, the file's numeric datasets and the targets
    must match both ways. Targets that are the same memory are written once, and one of their names
    in the file is enough. The other arguments are those of :func:`load`.
    """
    with opened(source, options) as (handle, start, threads):
        handle, top = find(handle, start, group, "group")
        unclaimed = _numeric_datasets(handle, top, _casting.as_stored(stored), True)
        pairs, absent = [], []
        for name, out in targets.items():
            node = unclaimed.pop(name, None) or _find_unlisted(handle, top, name, unclaimed)
            if node is None:
                absent.append(name)
            else:
                pairs.append((name, node, out))

        missing = absent
        if absent:
            filled = {_memory_of(as_array(out, node)) for _, node, out in pairs}
            missing = [name for name in absent if not _is_among(targets[name], filled, top)]
        unloaded = set(missing)
        report = LoadReport(
            [name for name in targets if name not in unloaded],
            missing,
            [key for key, node in unclaimed.items() if _is_numeric(node, stored is not None)],
        )
        return fill_targets(
            pairs,
            report,
            faults=_name_faults(top, report) if strict else (),
            stored=stored,
            casting=casting,
            threads=threads,
            progress=progress,
        )


def fill_targets(
    pairs: Iterable[tuple[str, Node, Any]],
    report: LoadReport,
    *,
    faults: Iterable[Error] = (),
    stored: DTypeLike | None = None,
    casting: Casting = "same_kind",
    reshape: bool = False,
    threads: int = 0,
    progress: Progress = None,
) -> LoadReport:
    """Write every ``(name, node, out)`` by one plan, or none of them if anything is at fault."""
    _casting.check_casting(casting)
    restated = _casting.as_stored(stored)
    found = list(faults)
    writes = {}
    outs = []
    for _, node, out in pairs:
        target = as_array(out, node)
        node_stored = _casting.stored_for(node, restated)
        try:
            _shapes.result_shape(node, _shapes.shape_of(node), target.shape, None, reshape)
        except ShapeError as fault:
            found.append(_shapes.mismatch(node, node.shape, target.shape) if node.shape else fault)
        try:
            own = _casting.source_dtype(node, node_stored)
            _casting.check_cast(node, own, target.dtype, casting)
        except DTypeError as fault:
            found.append(fault)
        writes[_memory_of(target)] = node, target, node_stored  # the last wins, as in torch
        outs.append(out)
    if found:
        raise _gather(found, report)

    plan = _engine.Plan()
    for node, target, node_stored in writes.values():
        plan.add(node, None, target, node_stored, casting == "unsafe")
    with reporting(progress) as callback:
        plan.run(threads, callback)
    for out in outs:
        written(out)
    return report


def _is_numeric(node: Node, has_stored: bool) -> bool:
    if node.shape is None:
        return False
    if node.type_class != "opaque":
        return node.type_class in _NUMERIC_CLASSES
    dtype = node.number_dtype
    return dtype is not None and (has_stored or _casting.is_bfloat16(dtype))


def _key_start(top: Node) -> int:
    return len(top.name.rstrip("/")) + 1


def _numeric_datasets(
    handle: FileHandle, top: Node, stored: np.dtype[Any] | None, with_opaque: bool = False
) -> dict[str, Node]:
    start, has_stored = _key_start(top), with_opaque or stored is not None
    return {
        node.name[start:]: node for node in handle.datasets(top) if _is_numeric(node, has_stored)
    }


def _choose(
    handle: FileHandle, top: Node, names: str | Iterable[str] | None, stored: np.dtype[Any] | None
) -> dict[str, Node]:
    if names is None:
        return _numeric_datasets(handle, top, stored)
    if isinstance(names, str):
        nodes = _numeric_datasets(handle, top, stored)
        return {key: node for key, node in nodes.items() if fnmatchcase(key, names)}
    nodes = {name: find(handle, top, name, "dataset")[1] for name in names}
    for node in nodes.values():
        _shapes.shape_of(node)
        if not _is_numeric(node, stored is not None):
            may_be_bits = node.number_dtype is not None
            remedy = 'stored="bfloat16" if it is that' if may_be_bits else "read() for it"
            raise DTypeError(f"{node.where}: it is {node.type_class}, not numbers; use {remedy}")
    return nodes


def _can_view(
    handle: FileHandle, node: Node, own: np.dtype[Any], result: np.dtype[Any], copy: bool | None
) -> bool:
    reason = why_not_viewable(node)
    if reason is None and result != own:
        reason = f"it is {own}, not {result}"
    elif reason is None and node.swapped:
        reason = "it is in the other byte order"
    elif reason is None and node.storage == "contiguous" and handle.offset_of(node) % own.itemsize:
        reason = "it is not aligned in the file"
    if reason is not None and copy is False:
        raise ValueError(f"{node.where}: it needs a copy, because {reason}; pass copy=None")
    return reason is None


def _find_unlisted(
    handle: FileHandle, top: Node, name: str, unclaimed: dict[str, Node]
) -> Node | None:
    """A name that the walk did not give: not numbers, behind an external link, or spelt anew."""
    if not isinstance(name, str):
        raise TypeError(f"{top.where}: a target's name must be a str, not {name!r}")
    try:
        holder, node = handle.find(top, name, False)
    except NotFoundError:
        return None
    if holder is handle and node.name.startswith(top.name.rstrip("/") + "/"):
        unclaimed.pop(node.name[_key_start(top) :], None)
    return node if node.kind == "dataset" else None


def _memory_of(array: NDArray[Any]) -> object:
    """Equal for tied targets. Empty arrays may share an address without being tied."""
    if not array.size:
        return object()
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _is_among(out: Any, filled: set[object], top: Node) -> bool:
    try:
        return _memory_of(as_array(out, top)) in filled
    except Error:  # it is not going to be written, so it may be anything
        return False


def _name_faults(top: Node, report: LoadReport) -> list[Error]:
    faults: list[Error] = []
    candidates = report.unexpected or report.loaded
    for index, name in enumerate(report.missing):
        closest = []
        if index * len(candidates) < _MOST_COMPARISONS:
            import difflib

            closest = difflib.get_close_matches(name, candidates[:_MOST_COMPARISONS])
        hint = (
            f"the closest: {', '.join(map(repr, closest))}" if closest else "strict=False skips it"
        )
        faults.append(NotFoundError(f"{top.where}: {name!r} is missing from the file; {hint}"))
    faults += [
        NotFoundError(
            f"{top.where}: {name!r} is unexpected: it has no target; strict=False skips it"
        )
        for name in report.unexpected
    ]
    return faults


def _gather(faults: list[Error], report: LoadReport) -> Error:
    """One error that lists them all, of the class that comes first here."""
    ranked = (NotFoundError, ShapeError, DTypeError, type(faults[0]))
    kind = next(kind for kind in ranked if any(isinstance(fault, kind) for fault in faults))
    lines = [printable(str(fault)) for fault in faults]
    if len(lines) > 1:
        lines.insert(0, f"{len(faults)} faults, so nothing was loaded:")
    error = kind("\n  ".join(lines))
    error.report = report
    return error
