# The core's type trees as Python's.

cdef enum:
    MOST_KNOWN_TYPES = 1024

cdef tuple TYPE_CLASSES = (
    "integer", "float", "bool", "complex", "enum", "bitfield", "opaque", "string", "compound",
    "reference", "vlen", "array", "time",
)
cdef dict KNOWN_TYPES = {}  # by datatype message

Member = namedtuple("Member", "name type offset memory_offset value stored_offset")


class Type:
    def __init__(self, **facts):
        vars(self).update(facts)


cdef inline size_t shown_size(const core.h5fast_type *stored) noexcept:
    """As h5py gives it: with pointers at their size in memory."""
    return stored.memory_size if stored.has_pointers else stored.size


cdef object type_of(const core.h5fast_type *stored):
    if stored == NULL:
        return None
    cdef bytes message = stored.message[:stored.message_size] if stored.message else b""
    known = KNOWN_TYPES.get(message)
    if known is not None:
        return known
    members = tuple([
        Member(
            <bytes>member.name, type_of(member.type),
            member.memory_offset if stored.has_pointers else member.offset, member.memory_offset,
            None if member.value == NULL else member.value[:stored.size], member.offset)
        for member in stored.members[:stored.member_count]
    ])
    cdef dict facts = (<core.type_facts *>stored)[0]
    if stored.type_class == core.H5FAST_CLASS_OPAQUE:
        # Keras's bfloat16 mark belongs to one dataset, not to its type.
        facts["number_type"] = core.H5FAST_OTHER
    known = Type(
        type_class=TYPE_CLASSES[stored.type_class], size=shown_size(stored),
        is_big_endian=stored.order == core.H5FAST_ORDER_BIG, tag=text_of(stored.tag),
        base=type_of(stored.base), shape=shape_of(stored.rank, stored.shape), members=members,
        **facts)
    if len(KNOWN_TYPES) >= MOST_KNOWN_TYPES:
        KNOWN_TYPES.clear()
    if message:  # some types have none
        KNOWN_TYPES[message] = known
    return known


cdef object plain_dtype(const core.h5fast_type *stored):
    """h5py's dtype if it is just a bool, integer, float or complex number. Otherwise None."""
    if stored.type_class == core.H5FAST_CLASS_BOOL and stored.dtype != core.H5FAST_OTHER:
        return NATIVE_DTYPES[core.H5FAST_BOOL]
    if stored.type_class > core.H5FAST_CLASS_COMPLEX or stored.widened:
        return None
    if stored.dtype == core.H5FAST_BF16:
        return None
    return (SWAPPED_DTYPES if stored.swapped else NATIVE_DTYPES)[stored.dtype]


cdef tuple shape_of(int rank, const int64_t *lengths):
    return None if rank < 0 else tuple([lengths[axis] for axis in range(rank)])
