/* The external file list: the raw files that hold a contiguous dataset's bytes, end to end.
 *
 *   4   version 1, and padding
 *   2   entries allocated
 *   2   entries used
 *   O   address of the local heap of names
 *   3L  each entry: its name's offset in the heap, its offset in that file, and its size */
#include "format/object.h"

h5fast_status h5fast_parse_raw_files(h5fast_parser *reader, h5fast_message *message,
                                     h5fast_object *dataset) {
  h5fast_cursor *body = &message->body;
  unsigned version;
  H5FAST_TRY(h5fast_message_version(reader, message, 1, 1, &version));
  h5fast_take_bytes(body, 5);
  int count = (int)h5fast_take(body, 2);
  uint64_t heap_address = h5fast_take_address(reader, body);
  h5fast_cursor entries = h5fast_take_part(body, 3 * reader->length_size * (size_t)count);
  H5FAST_TRY(h5fast_message_end(reader, message));
  if (count == 0) return H5FAST_OK;

  h5fast_local_heap heap;
  H5FAST_TRY(h5fast_local_heap_open(reader, heap_address, &heap));
  h5fast_raw_file *files = h5fast_arena_take(&dataset->arena, count, sizeof *files);
  if (!files) return h5fast_reader_fail_arena(reader, &dataset->arena);
  for (h5fast_raw_file *file = files; file < files + count; file++) {
    H5FAST_TRY(h5fast_local_heap_copy(reader, &heap, h5fast_take_length(reader, &entries),
                                      &dataset->arena, &file->name));
    file->offset = h5fast_clamp(h5fast_take_length(reader, &entries));
    file->size = h5fast_take_length(reader, &entries);
  }
  dataset->storage = H5FAST_STORAGE_EXTERNAL;
  dataset->stored_bytes = dataset->rank < 0 ? 0
                                            : h5fast_size_of_shape(dataset->rank, dataset->shape,
                                                                   (int64_t)dataset->type.size);
  dataset->raw_file_count = count;
  dataset->raw_files = files;
  return H5FAST_OK;
}
