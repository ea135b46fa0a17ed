"""Seeded orders, in integer arithmetic on our own generator.

NumPy's generators may change between its releases, and ranks that disagreed about an order would
repeat and drop samples in silence. Saved states rely on these results too, so none may change.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint64_t

import numpy as np

cnp.import_array()

cdef enum:
    FEISTEL_ROUNDS = 8
    # With narrower halves, a few rounds would favour some permutations.
    FEWEST_HALF_BITS = 4


cdef inline uint64_t next_random(uint64_t *state) noexcept nogil:
    """SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t hashed(uint64_t key, uint64_t number) noexcept nogil:
    key ^= number
    return next_random(&key)


def key_of(*keys):
    cdef uint64_t state = 0
    for key in keys:
        if key < 0:
            raise ValueError(f"cannot seed with {key}")
        while True:  # 63 bits at a time; the 64th says that more follow
            state ^= <uint64_t>(key & INT64_MAX) | <uint64_t>(key > INT64_MAX) << 63
            state = next_random(&state)
            key >>= 63
            if not key:
                break
    return state


def permutation(Py_ssize_t length, *keys):
    cdef uint64_t state = key_of(*keys)
    order = np.empty(length, np.int64)
    cdef int64_t[::1] items = order
    cdef int64_t i, other
    with nogil:
        for i in range(length):  # Fisher-Yates, inside out. The bias is under length / 2**64.
            other = next_random(&state) % <uint64_t>(i + 1)
            items[i] = i
            items[i], items[other] = items[other], i
    return order


def random_below(const int64_t[:] limits, const int64_t[:] numbers, uint64_t key):
    if limits.shape[0] != numbers.shape[0]:
        raise ValueError("each number needs its limit")
    result = np.zeros(numbers.shape[0], np.int64)
    cdef int64_t[::1] values = result
    cdef Py_ssize_t i
    for i in range(numbers.shape[0]):
        if limits[i] > 0:
            values[i] = hashed(key, numbers[i]) % <uint64_t>limits[i]
    return result


cdef inline uint64_t permuted_position(uint64_t position, uint64_t length, int bits,
                                       uint64_t key) noexcept nogil:
    """A Feistel network permutes the numbers of `bits` bits. Repeating it until the result is below
    `length` permutes those alone."""
    cdef int low_bits = bits // 2, step
    cdef uint64_t low_mask = (1ULL << low_bits) - 1, high_mask = (1ULL << (bits - low_bits)) - 1
    cdef uint64_t low = position & low_mask, high = position >> low_bits
    while True:
        for step in range(0, FEISTEL_ROUNDS, 2):
            high ^= hashed(key, low * FEISTEL_ROUNDS + step) & high_mask
            low ^= hashed(key, high * FEISTEL_ROUNDS + step + 1) & low_mask
        if high << low_bits | low < length:
            return high << low_bits | low


def permuted(const int64_t[:] positions, const int64_t[:] lengths, const int64_t[:] numbers,
             uint64_t key):
    if not positions.shape[0] == lengths.shape[0] == numbers.shape[0]:
        raise ValueError("each position needs its length and its number")
    result = np.empty(positions.shape[0], np.int64)
    cdef int64_t[::1] values = result
    cdef Py_ssize_t i
    cdef int bits = 0
    cdef uint64_t own_key = 0
    with nogil:
        for i in range(positions.shape[0]):
            if not 0 <= positions[i] < lengths[i]:
                raise IndexError("a position is outside its permutation")
            if i == 0 or lengths[i] != lengths[i - 1] or numbers[i] != numbers[i - 1]:
                own_key, bits = hashed(key, numbers[i]), 2 * FEWEST_HALF_BITS
                while (lengths[i] - 1) >> bits:
                    bits += 1
            values[i] = permuted_position(positions[i], lengths[i], bits, own_key)
    return result


cdef void place_evenly(int64_t *places, int64_t start, int64_t stop, int64_t place, int64_t step,
                       uint64_t *state) noexcept nogil:
    """Gives the numbers from `start` to `stop` the places `place`, `place + step` and so on. The
    two halves take turns, in a random order, and so do their halves."""
    if stop - start == 1:
        places[place] = start
        return
    cdef int64_t larger = (stop - start + 1) // 2
    if next_random(state) & 1:
        place_evenly(places, start, start + larger, place, 2 * step, state)
        place_evenly(places, start + larger, stop, place + step, 2 * step, state)
    else:
        place_evenly(places, stop - larger, stop, place, 2 * step, state)
        place_evenly(places, start, stop - larger, place + step, 2 * step, state)


def even_permutation(Py_ssize_t length, uint64_t key):
    order = np.empty(length, np.int64)
    cdef int64_t[::1] places = order
    if length:
        with nogil:
            place_evenly(&places[0], 0, length, 0, 1, &key)
    # The halving favours some first places, unless the length is a power of two.
    return np.roll(order, next_random(&key) % <uint64_t>max(length, 1))


cdef struct Slot:
    int64_t row
    int32_t following  # the slot of the next row of a window
    int32_t users


cdef struct Waiting:
    int64_t sample
    int32_t first_slot, rows


@cython.final
cdef class Mixer:
    cdef object memory
    cdef Slot *slots
    cdef Waiting *queue  # a ring: `ready` samples from `head` on, then those still being read
    cdef int32_t *freed  # a stack of the free slots below `first_unused`
    cdef int64_t capacity, head
    cdef int32_t freed_count, first_unused
    cdef uint64_t state
    cdef int64_t in_lap  # how many samples must leave before any later one may
    cdef readonly int64_t free, ready, waiting

    def __cinit__(self, int64_t capacity):
        if not 0 < capacity <= INT32_MAX:
            raise ValueError(f"a buffer cannot have {capacity} slots")
        self.memory = np.empty(capacity * (sizeof(Slot) + sizeof(Waiting) + 4), np.uint8)
        self.slots = <Slot *>(<cnp.ndarray>self.memory).data
        self.queue = <Waiting *>(self.slots + capacity)
        self.freed = <int32_t *>(self.queue + capacity)
        self.capacity = self.free = capacity

    def start_lap(self, int64_t length, uint64_t key):
        self.in_lap, self.state = length, key

    cdef inline Waiting *queued(self, int64_t place) noexcept nogil:
        place += self.head
        return &self.queue[place if place < self.capacity else place - self.capacity]

    cdef inline int32_t take_slot(self, int64_t row) noexcept nogil:
        cdef int32_t slot = self.first_unused
        if self.freed_count:
            self.freed_count -= 1
            slot = self.freed[self.freed_count]
        else:
            self.first_unused += 1
        self.slots[slot] = Slot(row, -1, 0)
        self.free -= 1
        return slot

    def admit(self, const int64_t[:] samples, const int64_t[:] starts, const int64_t[:] stops,
              const int64_t[:] fresh):
        cdef Py_ssize_t i, count = samples.shape[0], taken = 0
        cdef int64_t row, total = 0
        if not count == starts.shape[0] == stops.shape[0] == fresh.shape[0]:
            raise ValueError("each sample needs its rows")
        for i in range(count):
            row = stops[i] - fresh[i]  # the first that it does not share
            if not (starts[i] < stops[i] and fresh[i] >= 0 and (
                    row == starts[i]
                    or i and starts[i - 1] <= starts[i] < row == stops[i - 1])):
                raise ValueError("a sample can share only the last rows of the one before")
            total += fresh[i]
        if total > self.free or count > self.capacity - self.waiting:
            raise ValueError("the buffer has no room for these samples")
        new_rows, new_slots = np.empty(total, np.int64), np.empty(total, np.int64)
        cdef int64_t[::1] rows = new_rows, slots = new_slots
        cdef int32_t first = -1, slot
        with nogil:
            for i in range(count):
                if stops[i] - fresh[i] == starts[i]:
                    first = -1
                while first >= 0 and self.slots[first].row < starts[i]:
                    first = self.slots[first].following
                for row in range(stops[i] - fresh[i], stops[i]):
                    slot = self.take_slot(row)
                    if first < 0:
                        first = slot
                    else:
                        self.slots[slots[taken - 1]].following = slot
                    rows[taken], slots[taken] = row, slot
                    taken += 1
                slot = first
                for _ in range(starts[i], stops[i]):
                    self.slots[slot].users += 1
                    slot = self.slots[slot].following
                self.queued(self.waiting)[0] = Waiting(samples[i], first, stops[i] - starts[i])
                self.waiting += 1
        return new_rows, new_slots

    def release(self, int64_t count):
        if not 0 <= count <= self.waiting - self.ready:
            raise ValueError(f"{count} samples are not waiting")
        self.ready += count

    def draw(self, Py_ssize_t count, Py_ssize_t width):
        if not 0 <= count <= self.ready:
            raise ValueError(f"{count} samples are not ready")
        drawn, drawn_slots = np.empty(count, np.int64), np.zeros((count, width), np.int64)
        cdef int64_t[::1] samples = drawn
        cdef int64_t[:, ::1] slots = drawn_slots
        cdef Py_ssize_t i, row
        cdef bytearray memory = bytearray(count * sizeof(Waiting))
        cdef Waiting *chosen = <Waiting *><char *>memory
        cdef Waiting *place
        cdef uint64_t choices
        cdef int32_t slot
        # In a loop of its own, one sample's cache miss need not wait for another's.
        for i in range(count):
            choices = max(min(self.ready, self.in_lap - i), 0)
            place = self.queued((next_random(&self.state) >> 32) * choices >> 32)
            chosen[i] = place[0]
            place[0] = self.queue[self.head]
            self.head = self.head + 1 if self.head + 1 < self.capacity else 0
            self.ready -= 1
        self.waiting -= count
        self.in_lap -= count
        for i in range(count):
            samples[i], slot = chosen[i].sample, chosen[i].first_slot
            for row in range(chosen[i].rows):
                if row < width:
                    slots[i, row] = slot
                self.slots[slot].users -= 1
                if not self.slots[slot].users:
                    self.freed[self.freed_count] = slot
                    self.freed_count += 1
                    self.free += 1
                slot = self.slots[slot].following
        return drawn, drawn_slots

    def held(self):
        count = self.capacity - self.free
        held_rows, held_slots = np.empty(count, np.int64), np.empty(count, np.int64)
        cdef int64_t[::1] rows = held_rows, slots = held_slots
        cdef Py_ssize_t slot, taken = 0
        for slot in range(self.first_unused):
            if self.slots[slot].users:
                rows[taken], slots[taken] = self.slots[slot].row, slot
                taken += 1
        return held_rows, held_slots
