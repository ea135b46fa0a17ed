"""The members of h5py that ``patch`` wraps. Every other one finds an object of libhdf5's own."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import os
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import h5py
import numpy as np
from h5py import AttributeManager, Dataset, File, Group, HLObject, h5d, h5f, h5o, h5p
from h5py._objects import phil

from .._native._handles import wrap
from .._native._nodes import walk
from .._native._patch import (
    Shadow,
    hook,
    hook_call,
    hook_fact,
    hook_index,
    open_sources,
    register,
    served,
)
from .._types.names import unescape_name
from . import _opening
from ._opening import adopt, before_libhdf5_opens, open_file, shadow_for
from ._source import H5PY_ERRORS, Deferred, originals, replays

_Function = Callable[..., Any]
_COMMON_FILTERS = {1, 2, 3, 32000}  # releases of h5py describe the others differently

_wrappers: dict[tuple[Any, str], Any] = {}


def _identifier(group: Any) -> Any:
    """For our own use. A File's stays unseen by the program, and so its objects stay lazy."""
    shadow = group._h5fast
    if shadow.is_file and shadow.identifier is None and not shadow.source.is_closed:
        return shadow.source.connect()
    return shadow.source.identifier_of(shadow)


def _ask(original: _Function, group: Any, *arguments: Any, **keywords: Any) -> Any:
    with phil:
        return original(Group(_identifier(group)), *arguments, **keywords)


def _look_up(original: _Function, group: Any, name: Any) -> Any:
    with phil:
        source = group._h5fast.source
        if type(name) is h5py.Reference and source.is_serving:
            with contextlib.suppress(*H5PY_ERRORS):
                found = h5py.h5r.dereference(name, _identifier(group))
                if isinstance(found, h5d.DatasetID | h5py.h5g.GroupID) and (
                    shadow := shadow_for(found, source)
                ):
                    return served(Group if shadow.node.kind == "group" else Dataset, shadow)
        group = Group(_identifier(group))
        if source.folder and isinstance(name, str | bytes):
            found = _look_up_beside(source.folder, group.id, name)
        else:
            found = original(group, name)
        if source.is_serving:
            adopt(found, source)
        return found


def _look_up_beside(folder: bytes, group_id: Any, name: str | bytes) -> Any:
    """libhdf5 would look for linked files and virtual sources beside the file's new name."""
    path = name.encode() if isinstance(name, str) else name
    links, data = h5p.create(h5p.LINK_ACCESS), h5p.create(h5p.DATASET_ACCESS)
    links.set_elink_prefix(folder)
    found = h5o.open(group_id, path, links)
    if not isinstance(found, h5d.DatasetID):
        return (Group if isinstance(found, h5py.h5g.GroupID) else h5py.Datatype)(found)
    if found.fileno == group_id.fileno:
        found.close()
        data.set_virtual_prefix(folder)
        found = h5d.open(group_id, path, data)
    return Dataset(found, readonly=True)


def _get(
    original: _Function, group: Any, name: Any, default: Any = None, *rest: Any, **options: Any
) -> Any:
    if rest or options:
        return _ask(original, group, name, default, *rest, **options)
    try:
        return group[name]
    except KeyError:
        return default


def _iterate(original: _Function, names_of: _Function) -> _Function:
    def iterate(self: Any) -> Iterator[Any]:
        shadow, done = self._h5fast, 0
        names = shadow.attempt(names_of, (shadow,), {})
        if names is not NotImplemented:
            for name in names:
                # h5py lists attributes at once, but links one by one.
                if shadow.source.is_closed and isinstance(self, Group):
                    break
                yield name
                done += 1
            else:
                return
        yield from itertools.islice(original(self), done, None)

    return hook_call(original, lambda self: iterate(self) if self._h5fast else NotImplemented)


def _visit(original: _Function, with_objects: bool) -> _Function:
    def visit(self: Any, func: _Function) -> Any:
        shadow, done = self._h5fast, 0
        entries = walk(shadow.node)
        while (entry := shadow.attempt(next, (entries, None), {})) is not NotImplemented:
            if entry is None or entry.error:
                break
            if entry.depth and entry.kind == "hard" and not entry.is_repeat:
                name = unescape_name(entry.relative_path)
                result = func(name, self[name]) if with_objects else func(name)
                if result is not None:
                    return result
                done += 1
        if entry is None:
            return None
        numbers = itertools.count()
        return original(self, lambda *found: func(*found) if next(numbers) >= done else None)

    return lambda self, func: visit(self, func) if self._h5fast else original(self, func)


def _attribute(shadow: Shadow, name: Any) -> Any:
    attribute = shadow.attrs._find(name) if _is_plain(name) else None
    if attribute is None or attribute.shape is None or not attribute.type.message:
        return NotImplemented
    return shadow.source.reading_for(attribute.type).attribute(shadow, name)


def _has_attribute(shadow: Shadow, name: Any) -> Any:
    return name in shadow.attrs if _is_plain(name) else NotImplemented


def _get_attribute(shadow: Shadow, key: Any, default: Any = None) -> Any:
    return default if _has_attribute(shadow, key) is False else _attribute(shadow, key)


def _is_plain(name: Any) -> bool:
    return isinstance(name, str) and name.isprintable() and name != ""


def _group_id(shadow: Shadow) -> Any:
    with phil:
        return shadow.source.identifier_of(shadow)


def _name(shadow: Shadow) -> Any:
    return unescape_name(shadow.node.name) if shadow.source.filename else NotImplemented


def _swmr_mode(shadow: Shadow) -> Any:
    held = shadow.source.descriptor
    return held.mode[0] == h5f.ACC_SWMR_READ if held else NotImplemented


def _file(shadow: Shadow) -> Any:
    if shadow.source.filename is None:
        return NotImplemented
    with phil:
        root = Shadow(shadow.source, wrap(*shadow.source.handle.find(None, "/")))
        root.is_file = True
        if shadow.source.is_eager:
            root.identifier = h5py.h5i.get_file_id(shadow.identifier)
    return served(File, root)


def _close(original: _Function) -> _Function:
    def close(self: Any) -> Any:
        with phil:
            if (shadow := self._h5fast) is None:
                return original(self)
            source = shadow.source
            if not source.is_closed:
                source.stop()
            if shadow.identifier is not None:
                original(self)
            elif source.anchor is not None and source.anchor.id:
                original(File(source.anchor))

    return close


def _exit(file: Any, *error: Any) -> Any:
    if file._h5fast is None:
        return NotImplemented
    if file:
        file.close()


def _filter_fact(name: str) -> _Function:
    def fact(shadow: Shadow) -> Any:
        is_common = _COMMON_FILTERS.issuperset(shadow.ours.filter_ids)
        return getattr(shadow.ours, name) if is_common else NotImplemented

    return fact


def _mark(replay: Callable[[Any], object]) -> int:
    replays.append(replay)
    return 1 << len(replays) - 1


def _nothing(dataset: Any) -> Any:
    return slice(0) if dataset.id.rank else ()


def _dtype(shadow: Shadow) -> Any:
    try:
        return shadow.dtype()
    except H5PY_ERRORS:
        return NotImplemented


def _make_hooks() -> dict[tuple[Any, str], _Function]:
    def method(serve: _Function, instead: _Function | None = None, **options: Any) -> _Function:
        return functools.partial(hook, serve=serve, instead=instead, **options)

    def fact(serve: _Function, mark: int = 0, always: bool = False) -> _Function:
        return functools.partial(hook_fact, serve=serve, mark=mark, always=always)

    def call(serve: _Function) -> _Function:
        return functools.partial(hook_call, serve=serve)

    def read(dataset: Any, *dtype: Any) -> None:
        originals[Dataset, "__getitem__"](dataset, _nothing(dataset), *dtype)

    def read_direct(dataset: Any) -> None:
        originals[Dataset, "read_direct"](dataset, np.empty(0, "i1"), _nothing(dataset))

    _mark(read), _mark(lambda dataset: read(dataset, dataset.dtype))  # Shadow.index sets these
    facts = {"dtype": _dtype, "external": lambda _: None, "is_virtual": lambda _: False}
    facts |= {name: attrgetter(f"ours.{name}") for name in ("size", "ndim", "chunks", "maxshape")}
    facts |= {"shape": attrgetter("node.shape")}
    for name in "compression", "compression_opts", "shuffle", "fletcher32":
        facts[name] = _filter_fact(name)
    return {
        (h5f, "open"): call(before_libhdf5_opens),
        (h5f, "create"): call(lambda name=None, *_, **__: before_libhdf5_opens(name)),
        (HLObject, "__bool__"): fact(lambda _: True),
        (HLObject, "name"): fact(_name),
        (HLObject, "file"): fact(_file, always=True),
        (HLObject, "attrs"): method(Shadow.attributes),
        (File, "__init__"): call(open_file),
        (File, "close"): _close,
        (File, "__exit__"): call(_exit),
        (File, "attrs"): method(Shadow.attributes),
        (File, "mode"): fact(lambda _: "r"),
        (File, "filename"): fact(lambda s: s.source.filename or NotImplemented, always=True),
        (File, "swmr_mode"): fact(_swmr_mode, always=True),
        (File, "__repr__"): fact(_describe),
        (Group, "id"): fact(_group_id),
        (Group, "__getitem__"): method(Shadow.look_up, _look_up, adopts=True),
        (Group, "get"): method(Shadow.get, _get),
        (Group, "__contains__"): method(Shadow.contains, _ask),
        (Group, "__len__"): method(lambda shadow: len(shadow.ours)),
        (Group, "__iter__"): functools.partial(_iterate, names_of=lambda s: iter(s.ours)),
        (Group, "visit"): functools.partial(_visit, with_objects=False),
        (Group, "visititems"): functools.partial(_visit, with_objects=True),
        (AttributeManager, "__getitem__"): method(_attribute),
        (AttributeManager, "get"): method(_get_attribute),
        (AttributeManager, "__contains__"): method(_has_attribute),
        (AttributeManager, "__len__"): method(lambda shadow: len(shadow.attrs)),
        (AttributeManager, "__iter__"): functools.partial(
            _iterate, names_of=lambda s: iter(s.attrs)
        ),
        (Dataset, "__getitem__"): hook_index,
        (Dataset, "read_direct"): method(Shadow.read_direct, mark=_mark(read_direct), adopts=True),
        **{(Dataset, name): fact(get, _mark(attrgetter(name))) for name, get in facts.items()},
    }


def _describe(shadow: Shadow) -> Any:
    if shadow.source.filename is None:
        return NotImplemented
    return f'<HDF5 file "{os.path.basename(shadow.source.filename)}" (mode r)>'


_HOOKS = _make_hooks()
_INHERITED = {(owner, name) for owner, name in _HOOKS if name not in vars(owner)}


def install() -> None:
    with phil:
        for (owner, name), make in _HOOKS.items():
            if (owner, name) not in _wrappers:
                member = originals[owner, name] = getattr(owner, name)
                if isinstance(member, property):
                    wrapper: Any = member.getter(make(member.fget))
                    wrapper.__doc__ = member.__doc__
                else:
                    wrapper = functools.wraps(member)(make(member))
                _wrappers[owner, name] = wrapper
                setattr(owner, name, wrapper)
        opened = h5f.get_obj_ids(types=_opening.HOLDERS)
        register(Group, Dataset, AttributeManager, adopt, [each.id for each in opened])
        _opening.is_enabled = True


def remove() -> None:
    with phil:
        _opening.is_enabled = False
        register(Group, Dataset, AttributeManager, adopt, ())
        for source in open_sources():
            with contextlib.suppress(*H5PY_ERRORS):
                if not source.is_eager:
                    source.make_eager()
            source.stop()
        for (owner, name), wrapper in list(_wrappers.items()):
            # Under someone else's patch, ours has to stay. With no sources it only passes calls on.
            if getattr(owner, name) is wrapper:
                setattr(owner, name, originals[owner, name])
                if (owner, name) in _INHERITED:
                    delattr(owner, name)
                del _wrappers[owner, name]


def _survey(image: io.BytesIO) -> str:
    with File(image) as file:
        group, table = file["g"], file.get("g/table")
        seen: list[object] = []
        file.visititems(lambda name, found: seen.append((name, found, dict(found.attrs))))
        seen += [list(file), len(group), "g/x" in file, file.mode, table.parent, table.size]
        seen += [table[1], table["a"], table.fields("b")[:], np.asarray(table), table.compression]
        seen += [file["x"].astype("f8")[1:], file["x"].id.shape, group == file["g"], file.id.name]
        before = repr(seen)
    return repr([before, file, group, table.shape])


@functools.cache
def prepare() -> None:
    """Raises if this h5py lacks something that the hooks need, or behaves otherwise with them."""
    with phil, File(image := io.BytesIO(), "w") as file:
        file["x"], file["g/table"] = [1, 2], np.ones(2, [("a", "i2"), ("b", "f4")])
        file["x"].attrs.update(text="é", numbers=[1.5])
        samples = {HLObject: file["g"], Dataset: file["x"], AttributeManager: file.attrs}
        for cls, sample in samples.items():
            cls._h5fast = None
            for name in vars(sample):
                setattr(cls, name, Deferred(name))
    expected = _survey(image)
    install()
    try:
        if _survey(image) != expected:
            raise RuntimeError("its results differ")
    finally:
        remove()
