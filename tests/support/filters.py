"""Datasets behind the filters for which h5py's `create_dataset` has no keyword."""

import h5py
from h5py import h5d, h5p, h5s, h5t


def narrowed(dtype, precision, offset=0):
    """An integer type of which only some bits count."""
    type_id = h5t.py_create(dtype).copy()
    type_id.set_precision(precision)
    type_id.set_offset(offset)
    return type_id


def short_float(base=h5t.IEEE_F32LE):
    """A float of 20 bits in 4 bytes, which only libhdf5 converts."""
    type_id = base.copy()
    type_id.set_fields(26, 20, 6, 7, 13)
    type_id.set_offset(7)
    type_id.set_precision(20)
    type_id.set_size(4)
    type_id.set_ebias(31)
    return type_id


def record_of(*members, gap=0):
    record = h5t.create(h5t.COMPOUND, sum(member.get_size() + gap for member in members))
    offset = 0
    for number, member in enumerate(members):
        record.insert(b"m%d" % number, offset, member)
        offset += member.get_size() + gap
    return record


def create_nbit(group, name, type_id, shape, chunks, gzip=False):
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk(chunks)
    creation.set_filter(h5py.h5z.FILTER_NBIT)
    if gzip:
        creation.set_deflate(1)
    space = h5s.create_simple(shape)
    return h5py.Dataset(h5d.create(group.id, name.encode(), type_id, space, creation))
