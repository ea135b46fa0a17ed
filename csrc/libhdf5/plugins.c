/* Finding the plugin for a filter, and saying why there is none. We call a plugin ourselves, on the
 * bytes that our parser has found, so libhdf5 sees neither the dataset's header nor its index. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codec/step.h"
#include "libhdf5/internal.h"
#include "os/libraries.h"

enum { MOST_PLUGINS = 64, LONGEST_FOLDER = 4096 };

static char *_Atomic plugin_folder;
static const H5Z_class2_t *loaded[MOST_PLUGINS]; /* under the lock */

/* Without the lock, which would start libhdf5. */
void h5fast_hdf5_add_plugin_folder(const char *folder) {
  char *none = NULL, *copy = strdup(folder);
  if (!atomic_compare_exchange_strong(&plugin_folder, &none, copy)) free(copy);
}

static const void *filter_in(void *library, const void *id) {
  H5PL_type_t (*get_type)(void) =
      (H5PL_type_t (*)(void))h5fast_library_function(library, "H5PLget_plugin_type");
  const void *(*get_info)(void) =
      (const void *(*)(void))h5fast_library_function(library, "H5PLget_plugin_info");
  const H5Z_class2_t *filter =
      get_type && get_info && get_type() == H5PL_TYPE_FILTER ? get_info() : NULL;
  bool suits = filter && filter->version == H5Z_CLASS_T_VERS &&
               (uint32_t)filter->id == *(const uint32_t *)id && filter->decoder_present;
  return suits ? filter : NULL;
}

/* Searches libhdf5's folders, which HDF5_PLUGIN_PATH sets, and then ours. */
static const H5Z_class2_t *find_plugin(uint32_t id) {
  const H5Z_class2_t **slot = loaded;
  while (slot < loaded + MOST_PLUGINS && *slot && (uint32_t)(*slot)->id != id) slot++;
  if (slot == loaded + MOST_PLUGINS) return NULL;
  unsigned allowed, count;
  if (*slot || H5PLget_loading_state(&allowed) < 0 || !(allowed & H5PL_FILTER_PLUGIN) ||
      H5PLsize(&count) < 0) {
    return *slot;
  }
  char *folder = malloc(LONGEST_FOLDER);
  for (unsigned i = 0; folder && i < count && !*slot; i++) {
    if (H5PLget(i, folder, LONGEST_FOLDER) > 0)
      *slot = h5fast_search_libraries(folder, filter_in, &id);
  }
  free(folder);
  if (!*slot && plugin_folder) *slot = h5fast_search_libraries(plugin_folder, filter_in, &id);
  return *slot;
}

bool h5fast_plugins_find(const h5fast_pipeline *pipeline) {
  if (h5fast_pipeline_is_built_in(pipeline)) return true;
  H5FAST_HOLD_LOCK();
  for (int i = 0; i < pipeline->count; i++) {
    const h5fast_pipeline one = {.count = 1, .filters = &pipeline->filters[i]};
    if (!h5fast_pipeline_is_built_in(&one) && !find_plugin(one.filters->id)) return false;
  }
  return true;
}

/* A plugin frees the buffer that it is given, and need not be safe for threads. */
static h5fast_status call_plugin(h5fast_step *step) {
  H5FAST_HOLD_LOCK();
  const h5fast_filter *filter = step->filter;
  size_t room = step->in_bytes;
  void *bytes = malloc(room + 1);
  if (!bytes) return H5FAST_E_MEMORY;
  memcpy(bytes, step->in, room);
  step->out_bytes = find_plugin(filter->id)
                        ->filter(H5Z_FLAG_REVERSE, (size_t)filter->value_count, filter->values,
                                 room, &room, &bytes);
  bool lacked_memory = errno == ENOMEM;
  if (step->out_bytes && step->out_bytes <= step->capacity)
    memcpy(step->out, bytes, step->out_bytes);
  free(bytes);
  if (step->out_bytes > step->capacity) return h5fast_step_overflowed(step);
  return step->out_bytes ? H5FAST_OK
         : lacked_memory ? H5FAST_E_MEMORY
                         : h5fast_step_damaged(step, "its filter's plugin refuses it");
}

const h5fast_codec h5fast_plugins = {.decode = call_plugin, .allocates = true};

bool h5fast_hdf5_provide_filter(uint32_t id) {
  H5FAST_HOLD_LOCK();
  unsigned abilities;
  if (H5Zget_filter_info((H5Z_filter_t)id, &abilities) >= 0) {
    return abilities & H5Z_FILTER_CONFIG_DECODE_ENABLED;
  }
  if (h5fast_filter_register(id)) return true;
  const H5Z_class2_t *plugin = find_plugin(id);
  return plugin ? H5Zregister(plugin) >= 0 : H5Zfilter_avail((H5Z_filter_t)id) > 0;
}

/* Nothing says why a plugin did not load, so look for the shortages that stop one. */
h5fast_status h5fast_hdf5_fail_filter(const h5fast_object *dataset, uint32_t id,
                                      h5fast_error *error) {
  H5FAST_HOLD_LOCK();
  const char *file = dataset->file->name, *object = dataset->name;
  enum { PLUGIN_BYTES = 32 << 20 }; /* more than any of hdf5plugin's maps, with its libraries */
  const char *name = h5fast_filter_name(id);
  char filter[64], doing[96];
  snprintf(filter, sizeof filter, "filter %" PRIu32 " (%s)", id, name ? name : "unknown to h5fast");
  snprintf(doing, sizeof doing, "load a plugin for %s", filter);

  /* A search needs two descriptors: for the folder, and for the plugin. */
  if (!h5fast_has_spare_descriptors())
    return h5fast_fail_descriptors(error, file, object, doing, errno);
  if (!h5fast_has_spare_memory(PLUGIN_BYTES)) {
    return h5fast_fail(error, H5FAST_E_MEMORY, file, object, "cannot %s: out of memory", doing);
  }

  const char *advice =
      !h5fast_filter_is_in_hdf5plugin(id) ? ", which hdf5plugin does not have;"
      : plugin_folder ? ", which the installed hdf5plugin lacks or cannot load; upgrade that, or"
                      : "; install h5fast[plugins], which brings hdf5plugin, or";
  return h5fast_fail(error, H5FAST_E_UNSUPPORTED, file, object,
                     "it needs %s%s put the filter's plugin in a folder on HDF5_PLUGIN_PATH",
                     filter, advice);
}

bool h5fast_hdf5_checks_chunk_sizes(void) {
  return H5_VERSION_GE(2, 2, 0);
}
