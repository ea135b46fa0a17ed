#include "os/libraries.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const void *h5fast_search_libraries(const char *folder,
                                    const void *(*look)(void *library, const void *context),
                                    const void *context) {
  DIR *listing = opendir(folder);
  if (!listing) return NULL;
  const void *found = NULL;
  for (const struct dirent *entry; !found && (entry = readdir(listing));) {
    const char *name = entry->d_name;
    char *path;
    if (strncmp(name, "lib", 3) != 0 || (!strstr(name, ".so") && !strstr(name, ".dylib")) ||
        asprintf(&path, "%s/%s", folder, name) < 0) {
      continue;
    }
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (library && !(found = look(library, context))) dlclose(library);
    free(path);
  }
  closedir(listing);
  return found;
}

void (*h5fast_library_function(void *library, const char *name))(void) {
  return (void (*)(void))dlsym(library, name);
}
