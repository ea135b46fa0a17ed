"""The members of h5py that ``patch`` wraps. Every other one finds an object of libhdf5's own."""

from __future__ import annotations

import functools
import io
import itertools
import os
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import h5py
import numpy as np
from h5py import AttributeManager, Dataset, File, Group, HLObject, h5f, h5i
from h5py._objects import phil

from .._native._handles import wrap
from .._native._patch import (
    Pending,
    Shadow,
    hook,
    hook_call,
    hook_fact,
    hook_get,
    hook_index,
    hook_look_up,
    messages,
    plain_path,
    served,
    shadow_of,
    start,
)
from .._native._walks import walk
from .._types.names import unescape_name
from . import _opening
from ._opening import adopt, before_libhdf5_opens, open_file
from ._source import H5PY_ERRORS, Deferred, originals, replays, sources

_Function = Callable[..., Any]
_COMMON_FILTERS = {1, 2, 3, 32000}  # releases of h5py describe the others differently
_LINKS = {"hard": h5py.HardLink, "soft": h5py.SoftLink, "external": h5py.ExternalLink}

_wrappers: dict[tuple[Any, str], Any] = {}


def _describe_link(
    shadow: Shadow,
    name: Any,
    default: Any = None,
    getclass: Any = False,
    getlink: Any = False,
    *rest: Any,
    **options: Any,
) -> Any:
    """``Group.get`` with its other arguments."""
    if rest or options or (path := plain_path(name)) is None or path.endswith("/"):
        return NotImplemented
    if (link := shadow.ours._find_link(path)) is None:
        return NotImplemented if shadow.missing(path) is NotImplemented else default
    if not getlink:
        found = shadow.find(path) if getclass and link.kind == "hard" else NotImplemented
        return found if found is NotImplemented else type(found)
    target = [text for text in (link.filename, link.path) if text is not None]
    if link.kind not in _LINKS or not all(map(str.isascii, target)):
        return NotImplemented
    return _LINKS[link.kind] if getclass else _LINKS[link.kind](*target)


def _iterate(original: _Function, names_of: _Function) -> _Function:
    def iterate(self: Any, shadow: Shadow) -> Iterator[Any]:
        names, done = shadow.attempt(names_of), 0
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

    return lambda self: iterate(self, shadow) if (shadow := shadow_of(self)) else original(self)


def _visit(original: _Function, with_objects: bool) -> _Function:
    def visit(self: Any, func: _Function) -> Any:
        if (shadow := shadow_of(self)) is None:
            return original(self, func)
        entries, done = walk(shadow.node), 0
        while (entry := shadow.attempt(lambda _: next(entries, None))) is not NotImplemented:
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

    return visit


def _name(shadow: Shadow) -> Any:
    return unescape_name(shadow.node.name)


def _swmr_mode(shadow: Shadow) -> Any:
    held = shadow.source.descriptor
    return held.mode[0] == h5f.ACC_SWMR_READ if held else NotImplemented


def _file(theirs: Any) -> Any:
    with phil:
        shadow = theirs._h5fast and shadow_of(theirs)
        if not (shadow and shadow.source.filename and shadow.is_open()):
            return NotImplemented
        root = Shadow(shadow.source, wrap(*shadow.source.handle.find(None, "/")))
        root.is_file = True
        if shadow.source.is_eager:
            root.identifier = h5i.get_file_id(shadow.identifier)
    return served(File, root)


def _root_attributes(file: Any) -> Any:
    return NotImplemented if file._h5fast is None else file["/"].attrs


def _close(file: Any) -> Any:
    with phil:
        if (state := file._h5fast) is None:
            return NotImplemented
        state.source.stop()
        seen = file._id if type(state) is Pending else state.identifier
        file_id = state.source.anchor if seen is None else seen
        if file_id is None or not file_id.id:
            return None
        # h5py's search for the file's other objects would cost more than our open has.
        if h5f.get_obj_count(file_id, h5f.OBJ_ALL | h5f.OBJ_LOCAL) == h5i.get_ref(file_id) == 1:
            return file_id.close()
        return originals[File, "close"](file if seen else File(file_id))


def _exit(file: Any, *error: Any) -> Any:
    if file._h5fast is None:
        return NotImplemented
    if file:
        file.close()


def _hand_back(*_: Any, **__: Any) -> Any:
    with phil:
        for source in list(sources):
            source.hand_back()
    return NotImplemented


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
        return shadow.reading.own_dtype()
    except H5PY_ERRORS:
        return NotImplemented


def _make_hooks() -> dict[tuple[Any, str], _Function]:
    def method(serve: _Function, mark: int = 0) -> _Function:
        return functools.partial(hook, serve=serve, mark=mark)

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
        (h5f, "mount"): call(_hand_back),  # only libhdf5 knows where paths then lead
        (HLObject, "__bool__"): fact(lambda _: True),
        (HLObject, "name"): fact(_name),
        (HLObject, "file"): call(_file),
        (HLObject, "attrs"): method(functools.partial(served, AttributeManager)),
        (File, "__init__"): call(open_file),
        (File, "close"): call(_close),
        (File, "__exit__"): call(_exit),
        (File, "attrs"): call(_root_attributes),
        (File, "mode"): fact(lambda _: "r"),
        (File, "filename"): fact(lambda s: s.source.filename or NotImplemented, always=True),
        (File, "swmr_mode"): fact(_swmr_mode, always=True),
        (File, "__repr__"): fact(_describe),
        (Group, "__getitem__"): hook_look_up,
        (Group, "get"): functools.partial(hook_get, describe=_describe_link),
        (Group, "__contains__"): method(Shadow.contains),
        (Group, "__len__"): method(lambda shadow: len(shadow.ours)),
        (Group, "__iter__"): functools.partial(_iterate, names_of=lambda s: iter(s.ours)),
        (Group, "visit"): functools.partial(_visit, with_objects=False),
        (Group, "visititems"): functools.partial(_visit, with_objects=True),
        (AttributeManager, "__getitem__"): method(Shadow.attribute),
        (AttributeManager, "get"): method(Shadow.get_attribute),
        (AttributeManager, "__contains__"): method(Shadow.has_attribute),
        (AttributeManager, "__len__"): method(lambda shadow: len(shadow.attrs())),
        (AttributeManager, "__iter__"): functools.partial(
            _iterate, names_of=lambda s: iter(s.attrs())
        ),
        (Dataset, "__getitem__"): hook_index,
        (Dataset, "read_direct"): method(Shadow.read_direct, mark=_mark(read_direct)),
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
        start(adopt, [each.id for each in opened])
        _opening.is_enabled = True


def remove() -> None:
    with phil:
        _opening.is_enabled = False
        start(adopt, ())
        _hand_back()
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
        # libhdf5's releases word these differently, so each is kept as the text around the name.
        trials = {"link": (file, "?"), "parent": (file, "?/x"), "attribute": (file.attrs, "?")}
        for kind, (mapping, name) in trials.items():
            try:
                mapping[name]
            except KeyError as error:
                messages[kind] = error.args[0].split("?")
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
