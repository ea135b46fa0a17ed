"""The compiled part of ``compat.patch``: what runs for every lookup, attribute and read.

An h5py object that h5fast serves has a Shadow as its ``_h5fast``. A hook asks that first, and calls
h5py's own method if the answer is NotImplemented. An object that libhdf5 opened first has a Pending
there instead, which becomes a Shadow when there is something to read.

Files are opened, given identifiers and closed under h5py's lock. Reads do not take it, so they use
critical sections for the few fields that change.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport int64_t
from posix.unistd cimport close

from ._core cimport *
from ._files cimport FileHandle
from ._nodes cimport Node, type_of
from ._plain_keys cimport is_plain

from collections import Counter

import h5py

from .._errors import Error, FileChangedError

cnp.import_array()

DESCRIPTOR_FOLDER = <bytes>H5FAST_DESCRIPTOR_FOLDER

cdef object NO = NotImplemented, MISSING = object()
# Any other exception comes from a signal handler, such as a TimeoutError, and must get through.
cdef tuple PLAIN_ERRORS = (
    OSError, MemoryError, IndexError, TypeError, ValueError, UnicodeEncodeError)

cdef object Group = h5py.Group, Dataset = h5py.Dataset, AttributeManager = h5py.AttributeManager
cdef object GroupID = h5py.h5g.GroupID, DatasetID = h5py.h5d.DatasetID, phil = h5py._objects.phil
cdef object adopt
cdef set earlier = set()  # the identifiers that were open before the patch
cdef set simple_types = set()  # by datatype message, so that a first read needs no Reading
messages = {}


@cython.final
@cython.internal
cdef class Tally:
    cdef int64_t opens, reads
    cdef dict reasons


cdef Tally tally = Tally()
tally.reasons = {}


def count_open():
    with cython.critical_section(tally):
        tally.opens += 1


cdef inline void count_read() noexcept:
    with cython.critical_section(tally):
        tally.reads += 1


cpdef leave(str reason):
    with cython.critical_section(tally, tally.reasons):
        tally.reasons[reason] = tally.reasons.get(reason, 0) + 1
    return NO


def counts():
    with cython.critical_section(tally):
        opens, reads = tally.opens, tally.reads
    return opens, reads, Counter(tally.reasons.copy())


cdef enum:
    SKIPS = 32  # for each time that h5fast tries again


@cython.final
@cython.internal
cdef class Waste:
    """Notices when most of what h5fast opens is then opened by libhdf5 too."""

    cdef int balance

    cdef void note(self) noexcept:
        with cython.critical_section(self):
            self.balance = min(self.balance + 2 * SKIPS, 4 * SKIPS)

    cdef bint skips(self) noexcept:
        """Whether to leave the next one to libhdf5. If not, it counts as a gain until noted."""
        cdef bint is_high
        with cython.critical_section(self):
            is_high = self.balance > 2 * SKIPS
            self.balance = max(self.balance - (1 if is_high else SKIPS), 0)
        return is_high


cdef Waste wasted_opens = Waste()


def skips_open():
    return wasted_opens.skips()


def start(adopter, identifiers):
    global adopt
    if adopt is None:
        adopt = adopter
    earlier.clear()
    earlier.update(identifiers)
    with cython.critical_section(wasted_opens):
        wasted_opens.balance = 0


@cython.final
cdef class Descriptor:
    cdef readonly int number
    cdef readonly tuple mode
    cdef object __weakref__

    def __cinit__(self, int number, tuple mode):
        self.number, self.mode = number, mode

    def __dealloc__(self):
        close(self.number)


cdef enum:
    CALLS_WORTH_AN_OPEN = 16


@cython.no_gc_clear
cdef class Source:
    cdef public FileHandle handle
    cdef public object anchor, stream, image, serial, folder
    cdef public bint is_serving, is_eager, is_open_twice
    cdef int64_t calls_begun, calls_ended
    cdef Waste wasted_lookups
    cdef set references  # weak ones, to its shadows. A WeakSet would slow a lookup by a third.
    cdef object forget, __weakref__

    def __cinit__(self):
        self.is_serving, self.wasted_lookups, self.references = True, Waste.__new__(Waste), set()
        self.forget = self.references.discard

    def __dealloc__(self):
        if self.is_open_twice and self.calls_begun < CALLS_WORTH_AN_OPEN and wasted_opens:
            wasted_opens.note()

    def shadows(self):
        shadows = [reference() for reference in self.references.copy()]
        return [shadow for shadow in shadows if shadow is not None]

    def note_waste(self):
        self.wasted_lookups.note()

    def borrow(self, int descriptor):
        cdef bint is_idle
        with cython.critical_section(self):
            is_idle = self.calls_begun == self.calls_ended
            if is_idle and not self.handle.pointer.closed:
                h5fast_source_borrow(self.handle.pointer.source, descriptor)
        return is_idle

    cdef bint has_bytes(self) except -1:
        with cython.critical_section(self):
            stream, image = self.stream, self.image
        if stream is not None and stream.closed:
            return False
        # A BytesIO gives the same object until it is written to.
        if stream is not None and image is not None and stream.getvalue() is not image:
            self.is_serving = False
        return self.is_serving

    cdef open_below(self, location, str folder, name):
        """h5py's own lookup, under its lock. `folder` is the path of `location`, if known."""
        if isinstance(name, (str, bytes)):
            encoded = name.encode() if isinstance(name, str) else name
            found = h5py.h5o.open(location, encoded) if self.folder is None else (
                self.open_beside(location, encoded))
        elif isinstance(name, h5py.Reference) and name:
            found = h5py.h5r.dereference(name, location)
        else:
            return NO
        if type(found) is GroupID:
            theirs = Group(found)
        elif type(found) is DatasetID:
            theirs = Dataset(found, readonly=True)
        else:
            return h5py.Datatype(found)
        if self.is_serving:
            if self.serial is None:
                self.serial = location.fileno
            path = plain_path(name) if folder.startswith("/") else None
            theirs._h5fast = Pending.__new__(Pending, self, folder, path)
        return theirs


@cython.final
cdef class Pending:
    cdef object held
    cdef str folder, name
    cdef readonly bint is_file

    def __cinit__(self, Source source not None, str folder="/", str name=""):
        # The object may lie in another file, and must not keep this one's anchor open.
        self.held = source if source.is_eager else PyWeakref_NewRef(source, None)
        self.folder, self.name, self.is_file = folder, name, name == ""

    @property
    def source(self):
        return self.held if isinstance(self.held, Source) else self.held()

    @property
    def path(self):
        if self.name is None:
            return "."
        whole = self.name if self.name.startswith("/") else f"{self.folder}/{self.name}"
        return "/" + "/".join(filter(None, whole.split("/")))


# The commonest calls are C functions, which need no tuple of arguments.
ctypedef object (*Step)(Shadow shadow, object first, object second)


@cython.final
@cython.no_gc_clear
cdef class Shadow:
    cdef readonly Source source
    cdef readonly object ours
    cdef readonly Node node
    cdef public object identifier, owner
    cdef public int used
    cdef public bint is_file
    cdef dict known
    cdef object __weakref__

    def __cinit__(self, Source source not None, ours):
        self.source, self.ours, self.node, self.known = source, ours, ours._node, {}
        source.references.add(PyWeakref_NewRef(self, source.forget))

    cdef held(self):
        """libhdf5's identifier of this object, or else of its file, or else None."""
        with cython.critical_section(self, self.source):
            held = self.source.anchor if self.identifier is None else self.identifier
        return held

    cpdef bint is_open(self) except -1:
        held = self.held()  # h5py zeroes an identifier on closing, whichever way that comes about
        return self.source.is_serving and (held is None or held.id)

    cdef inline void mark(self, int use) noexcept:
        with cython.critical_section(self):
            self.used |= use

    cpdef recall(self, compute):
        value = self.known.get(compute, NO)
        return self.known.setdefault(compute, compute(self)) if value is NO else value

    cdef run(self, Step step, first, second):
        cdef Source source = self.source
        if not (self.is_open() and source.has_bytes()):
            return NO
        with cython.critical_section(source):
            source.calls_begun += 1
        try:
            value = step(self, first, second)
        except Exception as error:
            if not (isinstance(error, Error) or type(error) in PLAIN_ERRORS or source.handle.url):
                raise
            if isinstance(error, FileChangedError):
                source.is_serving = False
            return leave(f"h5fast raised {type(error).__name__}")
        finally:
            with cython.critical_section(source):
                source.calls_ended += 1
        # If another thread closed the file meanwhile, its descriptor may have gone to another.
        return value if self.is_open() and source.has_bytes() else NO

    def attempt(self, serve):
        return self.run(call, serve, ((), None))

    cpdef find(self, str path):
        ours = self.ours._value(path)
        if ours is None:
            return self.missing(path)
        cdef Shadow shadow = Shadow.__new__(Shadow, self.source, ours)
        # The file may have turned eager since the lookup began, and without this shadow.
        if self.source.is_eager or not can_serve(shadow.node):
            return NO
        return served(Group if shadow.node.pointer.kind == H5FAST_GROUP else Dataset, shadow)

    cpdef missing(self, str path):
        """h5py's message for a link that is plainly missing: not broken, nor below a dataset."""
        if path in self.ours:
            return NO
        parent, _, name = path.rstrip("/").rpartition("/")
        found = self.ours._value(parent) if parent else self.ours
        if found is None:
            return NO if self.missing(parent) is NO else parent.join(messages["parent"])
        return name.join(messages["link"]) if found._kind == "group" else NO

    def contains(self, name):
        path = plain_path(name)
        if path is None:
            return NO
        return path in self.ours or (NO if self.missing(path) is NO else False)

    def attribute(self, name):
        value = self.get_attribute(name, MISSING)
        if value is MISSING:
            raise KeyError(plain_path(name).join(messages["attribute"]))
        return value

    cpdef get_attribute(self, key, default=None):
        name, attrs = plain_path(key), self.recall(attrs_of)
        if name is None:
            return NO
        found = attrs._find(name)
        if found is None:
            return default
        stored = found.type
        if found.shape is None or not stored.message or not self.reading_for(stored).is_decoded:
            return leave("an unusual type")
        return attrs._value(name)

    def has_attribute(self, name):
        path = plain_path(name)
        return NO if path is None else path in self.recall(attrs_of)

    cdef reading_for(self, stored):
        if stored.type_class not in ("integer", "float", "string", "reference"):
            config = h5py.get_config()
            if (config.complex_names, config.bool_names) != (("r", "i"), (b"FALSE", b"TRUE")):
                raise TypeError("h5py has been told other names for complex or truth values")
        return self.source.reading_for(stored)

    def attrs(self):
        return self.recall(attrs_of)

    @property
    def reading(self):
        return self.recall(reading_of)

    cpdef index(self, args, new_dtype):
        cdef h5fast_object *dataset = self.node.pointer
        if not self.is_readable():
            return NO
        cdef bint is_simple = new_dtype is None and self.has_simple_type()
        if not is_plain(dataset.rank, dataset.shape, args, is_simple):
            if dataset.type.type_class != H5FAST_CLASS_COMPOUND:
                return leave("an unusual index")
            return self.reading.index_fields(self, args, new_dtype)
        values = self.ours[args] if is_simple else self.reading.index(self, args, new_dtype)
        if values is NO:
            return NO
        # A read of nothing does not notice that a dataset has grown, as h5py's `refresh` does.
        if self.owner is not None and cnp.PyArray_Check(values) and not values.size:
            return NO
        self.mark(READ if new_dtype is None else CONVERTED_READ)
        count_read()
        return values

    def read_direct(self, dest, source_sel=None, dest_sel=None):
        cdef h5fast_object *dataset = self.node.pointer
        key = Ellipsis if source_sel is None else source_sel
        if not is_plain(dataset.rank, dataset.shape, key, False):
            return leave("an unusual index")
        if dataset.is_never_filled and dataset.chunk_shape != NULL:
            return leave("chunks that are never filled")
        if not self.is_readable() or self.reading.read_direct(self, dest, key, dest_sel) is NO:
            return NO
        count_read()

    cdef bint has_simple_type(self) except -1:
        cdef const h5fast_type *stored = &self.node.pointer.type
        cdef bytes message = stored.message[:stored.message_size]
        if message in simple_types:
            return True
        if self.reading.is_simple:
            simple_types.add(message)
        return message in simple_types

    cdef bint is_readable(self) except -1:
        cdef h5fast_object *dataset = self.node.pointer
        reason = None
        if dataset.slow_reason != NULL:
            reason = self.node.slow_reason
        elif dataset.storage == H5FAST_STORAGE_UNWRITTEN and (
                dataset.rank < 0 or h5fast_size_of_shape(dataset.rank, dataset.shape, 1)):
            reason = "a dataset that was never written"
        for step in dataset.pipeline.filters[:dataset.pipeline.count]:
            if step.id > LAST_CERTAIN_FILTER and not h5py.h5z.filter_avail(step.id):
                reason = "a filter that h5py lacks"
        if reason is not None:
            leave(reason)
        return reason is None


cdef enum:
    LAST_CERTAIN_FILTER = 3  # every h5py has gzip, shuffle and Fletcher-32
    READ = 1
    CONVERTED_READ = 2


def _attrs_of(Shadow shadow):
    return shadow.ours.attrs


def _reading_of(Shadow shadow):
    return shadow.reading_for(type_of(&shadow.node.pointer.type))


cdef object attrs_of = _attrs_of, reading_of = _reading_of


cdef call(Shadow shadow, serve, both):
    return serve(shadow, *both[0], **both[1]) if both[1] else serve(shadow, *both[0])


cdef find(Shadow shadow, path, unused):
    return shadow.find(path)


cdef index(Shadow shadow, args, new_dtype):
    return shadow.index(args, new_dtype)


cpdef bint can_serve(Node node) except -1:
    cdef h5fast_object *found = node.pointer
    if found.kind != H5FAST_DATASET:
        return found.kind == H5FAST_GROUP
    if found.storage == H5FAST_STORAGE_VIRTUAL or found.raw_file_count:
        leave("data in other files")
    elif found.type_error != NULL or found.type.message == NULL or found.damage != NULL:
        leave("a dataset that h5fast cannot describe")
    else:
        return True
    return False


cpdef str plain_path(name):
    if isinstance(name, bytes):
        name = name.decode(errors="surrogateescape")
    if not isinstance(name, str) or not name:
        return None
    cdef str path = name if type(name) is str else str.__str__(name)
    cdef Py_UCS4 letter
    for letter in path:
        if letter == "." or not " " <= letter <= "~":
            return path if path.isprintable() and "." not in path.split("/") else None
    return path


cpdef served(cls, Shadow shadow):
    theirs = (<PyTypeObject *>cls).tp_new(cls, <PyObject *>(), NULL)
    theirs._h5fast = shadow
    return theirs


cpdef Shadow shadow_of(theirs):
    state = theirs._h5fast
    if type(state) is Pending:
        return adopt(theirs)
    cdef Shadow shadow = state
    if earlier and (shadow is None or not shadow.source.is_serving):
        number = theirs._id.id
        if number in earlier:
            earlier.discard(number)
            return adopt(theirs)
    return shadow


cdef int hand_over(theirs, Shadow shadow) except -1:
    """h5py's method looks in its caches first, so a closed dataset must fill them beforehand."""
    if shadow.used and type(theirs) is Dataset and not shadow.is_open():
        shadow.source.remember(theirs)
    return 0


cdef look_up(group, name):
    state = group._h5fast
    if type(state) is Pending and (<Pending>state).is_file:
        with phil:
            return (<Source>state.source).open_below(group._id, "/", name)
    cdef Shadow shadow = shadow_of(group)
    if shadow is None:
        return NO
    cdef Source source = shadow.source
    # An object that was found by a reference has no path, by which libhdf5 could find its members.
    path = None if source.is_eager or shadow.node.pointer.name[0] != b"/" else plain_path(name)
    if path is not None and not source.wasted_lookups.skips():
        found = shadow.run(find, path, None)
        if type(found) is str:
            raise KeyError(found)
        if found is not NO:
            return found
        source.wasted_lookups.note()
    with phil:
        location = shadow.held() if shadow.is_file else shadow.identifier
        if location is None:
            location = source.location_of(shadow)
        return source.open_below(location, shadow.node.name, name)


def hook_look_up(original):
    def hooked(self, name):
        found = look_up(self, name)
        return original(self, name) if found is NO else found

    return hooked


def hook_get(original, describe):
    describe = hook(original, describe)

    def hooked(self, name, default=None, *arguments, **keywords):
        if arguments or keywords:
            return describe(self, name, default, *arguments, **keywords)
        try:
            found = look_up(self, name)
        except KeyError:
            return default
        return original(self, name, default) if found is NO else found

    return hooked


def hook(original, serve, int mark=0):
    def hooked(self, *arguments, **keywords):
        shadow = shadow_of(self)
        if shadow is not None:
            value = shadow.run(call, serve, (arguments, keywords))
            if value is not NO:
                shadow.mark(mark)
                return value
            hand_over(self, shadow)
        return original(self, *arguments, **keywords)

    return hooked


def hook_index(original):
    def hooked(self, args, new_dtype=None):
        shadow = shadow_of(self)
        if shadow is not None:
            value = shadow.run(index, args, new_dtype)
            if value is not NO:
                return value
            hand_over(self, shadow)
        return original(self, args) if new_dtype is None else original(self, args, new_dtype)

    return hooked


def hook_fact(original, serve, int mark=0, bint always=False):
    def hooked(self):
        state = self._h5fast
        if type(state) is Shadow:
            shadow = <Shadow>state
            if (always or shadow.owner is None) and shadow.is_open():
                value = shadow.recall(serve)
                if value is not NO:
                    shadow.mark(mark)
                    return value
            hand_over(self, shadow)
        return original(self)

    return hooked


def hook_call(original, serve):
    def hooked(*arguments, **keywords):
        value = serve(*arguments, **keywords)
        return original(*arguments, **keywords) if value is NO else value

    return hooked
