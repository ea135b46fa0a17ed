"""The compiled part of ``compat.patch``: what runs for every lookup, attribute and read.

An h5py object that h5fast serves has a Shadow as its ``_h5fast``. A hook asks that first, and calls
h5py's own method if the answer is NotImplemented.
"""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.number cimport PyIndex_Check
from libc.stdint cimport int64_t
from posix.unistd cimport close

from ._core cimport *
from ._files cimport FileHandle
from ._nodes cimport Node, type_of

from collections import Counter

import numpy as np

from .._errors import Error, FileChangedError

cnp.import_array()

DESCRIPTOR_FOLDER = <bytes>H5FAST_DESCRIPTOR_FOLDER

cdef object NUMPY_INTEGER = np.integer
cdef object NO = NotImplemented
# Any other exception comes from a signal handler, such as a TimeoutError, and must get through.
cdef tuple PLAIN_ERRORS = (
    OSError, MemoryError, IndexError, TypeError, ValueError, UnicodeEncodeError)

cdef object Group, Dataset, AttributeManager, adopt
cdef set earlier = set()
cdef int64_t opens = 0, reads = 0
cdef object reasons = Counter()


def register(group, dataset, attributes, adopter, identifiers):
    global Group, Dataset, AttributeManager, adopt, earlier
    Group, Dataset, AttributeManager = group, dataset, attributes
    adopt, earlier = adopter, set(identifiers)


def count_open():
    global opens
    opens += 1


def counts():
    return opens, reads, reasons.copy()


cpdef leave(str reason):
    reasons[reason] += 1
    return NO


cdef inline bint is_plain_integer(item) except -1:
    return PyLong_CheckExact(item) or (isinstance(item, NUMPY_INTEGER) and PyIndex_Check(item))


cdef bint is_between(item, int64_t least, int64_t most) except -1:
    cdef int overflow = 0
    return (is_plain_integer(item)
            and least <= PyLong_AsLongLongAndOverflow(item, &overflow) <= most and not overflow)


cdef bint is_plain_slice(slice item) except -1:
    cdef int64_t most = <int64_t>1 << 62
    return ((item.start is None or is_plain_integer(item.start))
            and (item.stop is None or is_plain_integer(item.stop))
            and (item.step is None or is_between(item.step, 1, most)))


cdef bint is_rising(item, int64_t length) except -1:
    if type(item) is list:
        for number in <list>item:
            if not is_plain_integer(number):
                return False
        item = np.asarray(item)
    if item.ndim != 1 or item.dtype.kind not in "iu" or not item.size:
        return False
    last = item.size - 1
    return item[0] >= 0 and item[last] < length and (item[1:] > item[:last]).all()


cdef bint is_plain(int rank, const int64_t *shape, key, bint takes_row_mask) except -1:
    """Whether every release of h5py takes this key as h5fast does."""
    cdef tuple items = key if type(key) is tuple else (key,)
    cdef Py_ssize_t named = len(items), axis = 0
    cdef bint has_array = False
    for item in items:
        named -= item is Ellipsis
    if rank < 0 or named > rank or len(items) - named > 1:
        return False
    for item in items:
        if item is Ellipsis:
            axis += rank - named
            continue
        if type(item) is slice:
            if not is_plain_slice(item):
                return False
        elif type(item) is not list and not cnp.PyArray_CheckExact(item):
            if not is_between(item, -shape[axis], shape[axis] - 1):
                return False
        elif has_array:
            return False
        elif type(item) is list or item.dtype.kind != "b":
            has_array = True
            if not is_rising(item, shape[axis]):
                return False
        elif len(items) == 1 and item.shape == tuple([shape[i] for i in range(rank)]):
            return item.any()
        else:
            # Before 3.16, h5py takes a lone mask of the first axis only for simple numbers.
            has_array = True
            if rank == 1 or item.shape != (shape[axis],) or not item.any() or (
                    len(items) == 1 and not takes_row_mask):
                return False
        axis += 1
    return True


def is_plain_key(cnp.ndarray array not None, key):
    return is_plain(array.ndim, <const int64_t *>array.shape, key, False)


# Objects that come and go with every open or lookup are listed by their addresses, and strike
# themselves off as they are freed. Weak references would take a tenth of the time.
cdef dict descriptors = {}  # by device and inode
cdef set sources = set()


cdef list objects_at(set addresses):
    return [<object><void *><size_t>address for address in addresses]


def open_sources():
    return [source for source in objects_at(sources) if not source.is_closed]


def descriptor_of(tuple inode):
    address = descriptors.get(inode)
    return None if address is None else <object><void *><size_t>address


@cython.final
@cython.no_gc
cdef class Descriptor:
    cdef readonly int number
    cdef readonly tuple inode, mode

    def __cinit__(self, int number, tuple mode):
        self.number, self.mode = number, mode

    def __dealloc__(self):
        if self.inode is not None and descriptors is not None:
            del descriptors[self.inode]
        close(self.number)

    def shared(self, tuple inode):
        if inode not in descriptors:
            self.inode, descriptors[inode] = inode, <size_t><void *>self
        return descriptor_of(inode)


cdef class Source:
    cdef readonly FileHandle handle
    cdef public Descriptor descriptor
    cdef public object anchor, stream, image, filename, opener, serial, folder, linked
    cdef public bint is_serving, is_eager, is_closed
    cdef int calls  # that are under way
    cdef set addresses  # of its shadows

    def __cinit__(self, FileHandle handle not None):
        self.handle, self.addresses, self.is_serving = handle, set(), True
        sources.add(<size_t><void *>self)

    def __dealloc__(self):
        if sources is not None:
            sources.discard(<size_t><void *>self)

    def shadows(self):
        return objects_at(self.addresses)

    def borrow(self, int descriptor):
        if self.calls:
            return False
        if not self.handle.pointer.closed:
            h5fast_source_borrow(self.handle.pointer.source, descriptor)
        return True

    cdef bint has_bytes(self) except -1:
        if self.stream is None:
            return True
        if self.stream.closed:
            return False
        # A BytesIO gives the same object until it is written to.
        if self.image is not None and self.stream.getvalue() is not self.image:
            self.is_serving = False
        return self.is_serving


@cython.final
@cython.no_gc_clear
cdef class Shadow:
    cdef readonly Source source
    cdef readonly object ours
    cdef readonly Node node
    cdef public object identifier, owner, reading, known_dtype
    cdef public int used
    cdef public bint is_file
    cdef object our_attributes

    def __cinit__(self, Source source not None, ours, identifier=None):
        self.source, self.ours, self.node, self.identifier = source, ours, ours._node, identifier
        source.addresses.add(<size_t><void *>self)

    def __dealloc__(self):
        if self.source is not None and self.source.addresses is not None:
            self.source.addresses.discard(<size_t><void *>self)

    cdef bint is_open(self) except -1:
        # h5py zeroes an identifier on closing, whichever way that comes about.
        held = self.source.anchor if self.identifier is None else self.identifier
        return self.source.is_serving and (held is None or held.id)

    cpdef attempt(self, serve, tuple arguments, dict keywords):
        cdef Source source = self.source
        if not (self.is_open() and source.has_bytes()):
            return NO
        source.calls += 1
        try:
            value = serve(*arguments, **keywords) if keywords else serve(*arguments)
        except Exception as error:
            if not (isinstance(error, Error) or type(error) in PLAIN_ERRORS or source.handle.url):
                raise
            if isinstance(error, FileChangedError):
                source.is_serving = False
            return leave(f"h5fast raised {type(error).__name__}")
        finally:
            source.calls -= 1
        # If another thread closed the file meanwhile, its descriptor may have gone to another.
        return value if self.is_open() and source.has_bytes() else NO

    cpdef child(self, ours, path):
        cdef Node node = ours._node
        if not can_serve(node):
            return NO
        cdef Shadow shadow = Shadow.__new__(Shadow, self.source, ours)
        if self.source.is_eager:
            self.source.open_below(self, shadow, path)
        return served(Group if node.pointer.kind == H5FAST_GROUP else Dataset, shadow)

    def look_up(self, name):
        ours = self.ours._value(name) if is_plain_path(name) else None
        return NO if ours is None else self.child(ours, name)

    def get(self, name, default=None, getclass=False, getlink=False):
        if not is_plain_path(name):
            return NO
        if getlink:
            return self.source.describe_link(self, name, default, getclass)
        ours = self.ours._value(name)
        if ours is None:
            return default if self.lacks(name) else NO
        found = self.child(ours, name)
        return type(found) if getclass and found is not NO else found

    def contains(self, name):
        if not is_plain_path(name):
            return NO
        return name in self.ours or (False if self.lacks(name) else NO)

    cpdef bint lacks(self, str path) except -1:
        """Whether a link is plainly missing, rather than broken or below a dataset."""
        parent = path.rpartition("/")[0]
        if path in self.ours:
            return False
        if not parent:
            return True
        found = self.ours._value(parent)
        return self.lacks(parent) if found is None else found._kind == "group"

    def attributes(self):
        # A File's attributes are those of its root group, which h5py opens for them.
        root = self.child(self.ours, "/") if self.is_file else None
        return served(AttributeManager, self if root is None else root._h5fast)

    @property
    def attrs(self):
        if self.our_attributes is None:
            self.our_attributes = self.ours.attrs
        return self.our_attributes

    cpdef reading_of(self):
        if self.reading is None:
            self.reading = self.source.reading_for(type_of(&self.node.pointer.type))
        return self.reading

    def dtype(self):
        if self.known_dtype is None:
            self.known_dtype = self.reading_of().own_dtype()
        return self.known_dtype

    def index(self, args, new_dtype=None):
        global reads
        cdef h5fast_object *dataset = self.node.pointer
        reading = self.reading_of()
        cdef bint is_simple = new_dtype is None and reading.is_simple
        if not is_plain(dataset.rank, dataset.shape, args, is_simple):
            return reading.index_fields(self, args, new_dtype)
        if not self.is_readable():
            return NO
        values = self.ours[args] if is_simple else reading.index(self, args, new_dtype)
        if values is NO:
            return NO
        # A read of nothing does not notice that a dataset has grown, as h5py's `refresh` does.
        if self.owner is not None and cnp.PyArray_Check(values) and not values.size:
            return NO
        self.used |= READ if new_dtype is None else CONVERTED_READ
        reads += 1
        return values

    def read_direct(self, dest, source_sel=None, dest_sel=None):
        global reads
        cdef h5fast_object *dataset = self.node.pointer
        key = Ellipsis if source_sel is None else source_sel
        if not is_plain(dataset.rank, dataset.shape, key, False):
            return leave("an unusual index")
        if dataset.is_never_filled and dataset.chunk_shape != NULL:
            return leave("chunks that are never filled")
        if not self.is_readable() or self.reading_of().read_direct(
                self, dest, key, dest_sel) is NO:
            return NO
        reads += 1

    cdef bint is_readable(self) except -1:
        cdef h5fast_object *dataset = self.node.pointer
        reason = None
        if dataset.slow_reason != NULL:
            reason = self.node.slow_reason
        elif dataset.storage == H5FAST_STORAGE_UNWRITTEN and all(self.node.shape + (1,)):
            reason = "a dataset that was never written"
        for step in dataset.pipeline.filters[:dataset.pipeline.count]:
            if step.id > LAST_CERTAIN_FILTER and not self.source.has_filter(step.id):
                reason = "a filter that h5py lacks"
        if reason is not None:
            leave(reason)
        return reason is None


cdef enum:
    LAST_CERTAIN_FILTER = 3  # every h5py has gzip, shuffle and Fletcher-32
    READ = 1
    CONVERTED_READ = 2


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


cdef bint is_plain_path(name) except -1:
    """Whether h5fast and libhdf5 find the same object, and call it by the same name."""
    if not isinstance(name, str) or not name:
        return False
    cdef str path = str.__str__(name)
    if "\0" in path or ("." in path and "." in path.split("/")):
        return False
    return path.isascii() or path.isprintable()


cpdef served(cls, Shadow shadow):
    theirs = cls.__new__(cls)
    theirs._h5fast = shadow
    return theirs


cdef Shadow shadow_of(theirs):
    """An object that was opened before the patch is adopted at its first lookup or read."""
    cdef Shadow shadow = theirs._h5fast
    if earlier and (shadow is None or not shadow.source.is_serving):
        number = theirs.id.id
        if number in earlier:
            earlier.remove(number)
            adopt(theirs)
            return theirs._h5fast
    return shadow


cdef int hand_over(theirs, Shadow shadow) except -1:
    """h5py's method looks in its caches first, so a closed dataset must fill them beforehand."""
    if shadow.used and shadow.owner is None and type(theirs) is Dataset:
        theirs.id
    return 0


def hook(original, serve, instead=None, int mark=0, bint adopts=False):
    def hooked(self, *arguments, **keywords):
        cdef Shadow shadow = shadow_of(self) if adopts else self._h5fast
        if shadow is not None:
            value = shadow.attempt(serve, (shadow,) + arguments, keywords)
            if value is not NO:
                shadow.used |= mark
                return value
            if instead is not None:
                return instead(original, self, *arguments, **keywords)
            hand_over(self, shadow)
        return original(self, *arguments, **keywords)

    return hooked


def hook_index(original):
    serve = Shadow.index

    def hooked(self, args, new_dtype=None):
        shadow = shadow_of(self)
        if shadow is not None:
            value = shadow.attempt(serve, (shadow, args, new_dtype), None)
            if value is not NO:
                return value
            hand_over(self, shadow)
        return original(self, args) if new_dtype is None else original(self, args, new_dtype)

    return hooked


def hook_fact(original, serve, int mark=0, bint always=False):
    def hooked(self):
        cdef Shadow shadow = self._h5fast
        if shadow is not None and (always or shadow.owner is None):
            value = serve(shadow) if shadow.is_open() else NO
            if value is not NO:
                shadow.used |= mark
                return value
            if not shadow.is_open():
                hand_over(self, shadow)
        return original(self)

    return hooked


def hook_call(original, serve):
    def hooked(*arguments, **keywords):
        value = serve(*arguments, **keywords)
        return original(*arguments, **keywords) if value is NO else value

    return hooked
