"""The public class.

A Loader finds its `parts`, and makes each field a column (`columns`). `strategy` chooses where the
rows wait (`residents`, or a `rolling` buffer), `transit` brings them there, and `order` says which
samples come when. A pass has `threads` make its `batches` ahead, and `delivery` hands them over.
"""

from __future__ import annotations

import copy
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._errors import ClosedError, ShapeError
from .._native._nodes import check_limit
from .._open.credentials import guarded
from .._open.url_text import is_url
from .._open.urls import at_one_commit
from .._turns import Turns
from . import state as _state
from .arguments import at_least, rank_in_world, refuse_set
from .batches import Batcher, column_of
from .delivery import Delivery
from .explaining import LoaderExplanation, explain
from .field import Field, Window, as_fields
from .files import list_sources
from .numbering import Numbering
from .order import Keys, Share
from .parts import Survey
from .strategy import DEFAULT_BUFFER_BYTES, Job, choose
from .threads import Ahead

_DATA_LOADER_OPTIONS = frozenset(
    {"num_workers", "pin_memory", "prefetch_factor", "persistent_workers", "collate_fn", "sampler"}
)


class Loader:
    """Batches for training, straight from HDF5 files. Each ``for`` loop over it is the next epoch.

    A batch is a dict with an array for each field. It belongs to whoever holds it. Threads make the
    next few meanwhile, so no DataLoader is needed. The order depends only on the seed, the epoch,
    the data's layout and these arguments.

    Parameters
    ----------
    source
        What :class:`File` takes, an open Group, a glob pattern (whose matches are sorted), or a
        list of those.
    fields
        A list of names, or a mapping from the batch's keys to names or :class:`Field` objects.
    parts
        A pattern, such as ``"data/demo_*"``, or a list of them. Each group or dataset that matches,
        in each file, is a *part*. Matches are sorted as text, so ``demo_10`` comes before
        ``demo_2``. Empty parts are skipped.
    samples
        ``"rows"``: a sample is one index of the first axis of a part's fields. ``"parts"``: it is a
        whole part. Samples are numbered through the parts in order.
    window
        The default for each Field's ``window``. A window never crosses into another part, so a row
        whose windows do not fit is not a sample, unless those Fields have ``pad``.
    subset
        The samples to use, as numbers, a slice or a mask.
    shuffle
        ``True`` is a uniform shuffle wherever that is cheap. Otherwise it takes blocks of samples
        that share their chunks, in random order, and mixes them in the buffer. ``"exact"`` is
        always uniform. :meth:`explain` says which applies.
    drop_last
        Leave out the samples that do not fill a batch on every rank.
    buffer_bytes
        The most memory for rows that wait for their batch. A few batches come on top.
    rank, world_size
        Ranks get every sample once between them, and as many batches each. So a last batch may be
        smaller, or even empty if a rank has fewer samples than batches. The defaults are those of
        an initialised ``torch.distributed``.
    index
        A key under which each batch also holds its samples' numbers.
    transform
        Called on each batch in turn, on another thread, before it goes to ``device``. The loop gets
        what it returns.
    framework, device
        ``"np"`` for NumPy's arrays, or ``"pt"`` for torch's tensors on that device.
    **file_options
        As for :class:`File`.
    """

    __module__ = "h5fast"

    #: In an epoch, over all ranks.
    num_samples: int

    def __init__(
        self,
        source: Any,
        fields: Sequence[str | Field] | Mapping[str, str | Field],
        batch_size: int,
        *,
        parts: str | Sequence[str] = ".",
        samples: Literal["rows", "parts"] = "rows",
        window: Window | None = None,
        subset: ArrayLike | slice | None = None,
        shuffle: bool | Literal["exact"] = False,
        seed: int = 0,
        drop_last: bool = False,
        buffer_bytes: int = DEFAULT_BUFFER_BYTES,
        rank: int | None = None,
        world_size: int | None = None,
        index: str | None = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        framework: Literal["np", "pt"] = "np",
        device: Any = None,
        **file_options: Any,
    ) -> None:
        if unneeded := sorted(_DATA_LOADER_OPTIONS & file_options.keys()):
            raise TypeError(
                f"a Loader takes no {unneeded[0]}: it has threads of its own, pins memory for a "
                "device, and has transform= and read() for your own collating and sampling"
            )
        named = as_fields(fields, window)
        refuse_set("parts", parts)
        parts = [parts] if isinstance(parts, str) else list(parts)
        batch_size = at_least(1, "batch_size", batch_size)
        if isinstance(buffer_bytes, float) and math.isfinite(buffer_bytes):  # such as 4e9
            buffer_bytes = int(buffer_bytes)
        buffer_bytes = at_least(0, "buffer_bytes", buffer_bytes)
        if samples not in ("rows", "parts"):
            raise ValueError(f'samples must be "rows" or "parts", not {samples!r}')
        by_rows = samples == "rows"
        if not by_rows and any(field.window is not None for field in named.values()):
            raise ValueError('a window needs samples="rows"; to take some of a part, use crop')
        if shuffle not in (False, True, "exact"):
            raise ValueError(f'shuffle must be True, False or "exact", not {shuffle!r}')
        shuffle = "exact" if shuffle == "exact" else bool(shuffle)
        self._seed, self._samples = at_least(0, "seed", seed), samples
        self._is_world_assumed = world_size is None
        self._rank, world_size = _rank_in_world(rank, world_size)
        self._drop_last = bool(drop_last)
        self._delivery = Delivery(framework, device, transform)

        sources = at_one_commit(list_sources(source), file_options)
        self._opening = guarded([_absolute(each) for each in sources], file_options)
        self._arguments = {
            "parts": parts,
            "index": index,
            "transform": transform,
            "framework": framework,
            "device": device,
        }
        with ExitStack() as stack:
            survey = Survey(sources, parts, named, by_rows, file_options, stack)
            self._names = survey.digest.hexdigest()
            self._numbering = numbering = Numbering(survey.lengths, named.values())
            self._columns = [
                column_of(key, field, survey.found[key], numbering, by_rows)
                for key, field in named.items()
            ]
            if not numbering.sample_count:
                raise ShapeError(
                    f"{self._columns[0].where()}: no window fits in any part, the longest of which "
                    f"has {max(survey.lengths)} rows; shorten it, or give the Fields a pad"
                )
            chosen = None if subset is None else numbering.checked(subset, "subset")
            self.num_samples = numbering.sample_count if chosen is None else len(chosen)
            self._share = Share.of(self.num_samples, batch_size, drop_last, self._rank, world_size)
            if not self._share.steps:  # a loop that counts steps would spin for ever
                raise ValueError(
                    f"{self._columns[0].where()}: drop_last leaves no batch, as {self.num_samples} "
                    f"samples are fewer than batch_size * world_size ({batch_size * world_size})"
                    if self.num_samples
                    else "subset is empty; choose at least one sample"
                )
            self._job = Job(batch_size, shuffle, buffer_bytes, world_size, chosen)
            stored = [column for column in self._columns if column.field.attribute is None]
            self._strategy = choose(stored, numbering, by_rows, self._job)
            self._batcher: Batcher | None = Batcher(
                self._columns,
                self._strategy,
                batch_size,
                index,
                self._delivery.new_block,
                survey.threads,
            )
            for collator in self._batcher.collators:
                self._delivery.check(collator.column)
                nbytes = min(batch_size, self.num_samples) * collator.sample_bytes
                check_limit(collator.column.nodes[0], nbytes)
            self._files = stack.pop_all()
        self._place = _Place(0)
        self._passes: weakref.WeakSet[_Pass] = weakref.WeakSet()
        self._turns = Turns()  # for starting a pass, and for closing

    def __len__(self) -> int:
        """The batches in an epoch, on each rank."""
        return self._share.steps

    def __iter__(self) -> Iterator[Any]:
        self._require_open()
        data = sys.modules.get("torch.utils.data")
        if data is not None and data.get_worker_info() is not None:
            raise RuntimeError(
                "every worker of a DataLoader would give the same samples; iterate over the "
                "h5fast.Loader itself, which has threads of its own"
            )
        if self._is_world_assumed and self._job.world_size < _rank_in_world(None, None)[1]:
            raise RuntimeError(
                "every rank would get the same samples, since the Loader was made before "
                "torch.distributed was initialised; make it afterwards, or pass rank and world_size"
            )
        with self._turns.lock:
            self._next_place()
            self._passes.add(started := _Pass(self))
        return started

    def read(self, sample_numbers: ArrayLike) -> Any:
        """One batch of these samples, in this order, whatever ``subset`` and the rank are.

        Random crops are those of the current epoch.
        """
        samples = self._numbering.checked(sample_numbers, "sample_numbers")
        batch = self._require_open().read(samples, self._keys(self._place.epoch))
        return self._delivery.pack(batch).batch

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. If a state was just loaded in it, that still resumes."""
        epoch = at_least(0, "epoch", epoch)
        if self._place.is_begun or self._place.epoch != epoch:
            self._place = _Place(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch given, as plain JSON. All ranks have the same one."""
        place = self._place
        epoch, batch = (place.epoch + 1, 0) if place.is_ended else (place.epoch, place.batch)
        identity = self._identity | {"fields": dict(self._identity["fields"])}
        return {"format": _state.FORMAT, "epoch": epoch, "batch": batch, **identity}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass give the batches that would have come after ``state``.

        What came before is not decoded. Other data or arguments are a ValueError.
        """
        self._place = _Place(*_state.place_in(state, self._identity, len(self)))

    def explain(self) -> LoaderExplanation:
        """Text that gives the order, how often a chunk is decoded, and what would help.

        The same facts are its attributes: ``order``, ``blocks``, ``mixed_blocks``, ``decodes``,
        ``buffer_bytes``, ``fields``, ``chunk_rows`` and ``advice``.
        """
        return explain(self._columns, self._strategy, self._job, self.num_samples, len(self))

    def close(self) -> None:
        """End the threads, free the buffer, and close the files that the Loader opened."""
        with self._turns.lock:
            self._batcher = None
            for each in list(self._passes):
                each.stop()
            for column in self._columns:
                column.scratch.clear()
            self._files.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy opens the files again, and goes on from the same place."""
        arguments = self._arguments | self._job._asdict()
        arguments |= {"seed": self._seed, "samples": self._samples, "drop_last": self._drop_last}
        arguments |= {"rank": self._rank, "fields": {c.key: c.field for c in self._columns}}
        kept = {"_place": copy.copy(self._place), "_is_world_assumed": self._is_world_assumed}
        return self._opening, arguments, self.state_dict(), kept

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        (sources, file_options), arguments, state, kept = pickled
        Loader.__init__(self, sources, **arguments, **file_options)
        self.load_state_dict(state)  # which checks that the data is the same
        vars(self).update(kept)

    def __repr__(self) -> str:
        keys = [column.key for column in self._columns]
        return f"<h5fast.Loader of {keys}: {self.num_samples} samples, {len(self)} batches>"

    def _require_open(self) -> Batcher:
        if (batcher := self._batcher) is None:  # read once, since another thread may close it
            raise ClosedError("the Loader is closed")
        return batcher

    def _next_place(self) -> _Place:
        if self._place.is_begun:
            self._place = _Place(self._place.epoch + 1)
        return self._place

    def _keys(self, epoch: int) -> Keys:
        return Keys.of(self._seed, epoch, self._rank)

    def _work_ahead(self, place: _Place) -> Ahead:
        batcher, keys = self._require_open(), self._keys(place.epoch)
        jobs = partial(batcher.jobs, self.num_samples, self._share, keys, place.batch)
        # A transform's results may be of any size.
        ahead = batcher.workers + 1 if self._arguments["transform"] else batcher.ahead
        return Ahead(
            jobs, self._delivery.prepare_worker, self._delivery.pack, batcher.workers, ahead
        )

    @cached_property
    def _identity(self) -> dict[str, Any]:
        job = self._job
        return {
            "seed": self._seed,
            "shuffle": job.shuffle,
            "batch_size": job.batch_size,
            "drop_last": self._drop_last,
            "world_size": job.world_size,
            "buffer_bytes": job.buffer_bytes,
            "samples": self._samples,
            "num_samples": self.num_samples,
            "subset": None if job.subset is None else _state.digest(job.subset),
            "fields": {str(c.key): _state.describe_field(c.field) for c in self._columns},
            "data": _state.describe_data(self._names, self._columns),
            "order": _state.describe_order(self._strategy),
        }


class _Place:
    """How far a pass has come, or where the next will start."""

    def __init__(self, epoch: int, batch: int = 0) -> None:
        self.epoch, self.batch = epoch, batch
        self.is_begun = self.is_ended = False


class _Pass:
    """One epoch's iterator. After an error or a fork, it starts again from the batch that was due.

    Its threads do not refer to it, so dropping it, as ``break`` does, stops them. It takes its
    epoch with its first batch, so one that a framework makes and never uses changes nothing.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._place: _Place | None = None
        self._ahead: Ahead | None = None
        self._stop: Callable[[], object] = lambda: None
        self._turns = Turns()

    def __iter__(self) -> _Pass:
        return self

    def __length_hint__(self) -> int:
        return len(self._loader) - (self._place or self._loader._place).batch

    def __next__(self) -> Any:
        with self._turns.lock:
            return self._take()

    def _take(self) -> Any:
        if self._place is None:
            with self._loader._turns.lock:
                self._place = self._loader._next_place()
                self._place.is_begun = True
        loader, place = self._loader, self._place
        if place.batch == len(loader):
            place.is_ended = True
            raise StopIteration
        try:
            if (ahead := self._ahead) is None or ahead.pid != os.getpid():
                with loader._turns.lock:
                    self._ahead = ahead = loader._work_ahead(place)
                    self._stop = weakref.finalize(self, ahead.stop)  # which runs at exit too
                    ahead.start()
            batch = loader._delivery.unpack(ahead.next())
            if place.batch + 1 == len(loader):
                self.stop()
        except BaseException:
            self.stop()
            raise
        place.batch += 1
        return batch

    def stop(self) -> None:
        self._ahead = None
        self._stop()


def _absolute(source: Any) -> Any:
    return os.path.abspath(source) if isinstance(source, str) and not is_url(source) else source


def _rank_in_world(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        if rank is None:
            rank = 0 if world_size == 1 else distributed.get_rank()
        if world_size is None:
            world_size = distributed.get_world_size()
    if rank is None and world_size not in (None, 1):
        raise ValueError("world_size needs a rank, or every process would get the same samples")
    return rank_in_world(rank or 0, 1 if world_size is None else world_size)
