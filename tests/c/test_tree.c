/* Describing objects and listing the tree. */
#include "support/expect.h"
#include "support/fixtures.h"

static char listing[4096];

static void link_to(hid_t file, const char *target, const char *name) {
  EXPECT(H5Lcreate_hard(file, target, file, name, H5P_DEFAULT, H5P_DEFAULT) >= 0);
}

static void write_file(void) {
  hid_t file = fixture_begin("tree.h5");
  fixture_write(file, &(fixture){"b/deep/w", H5T_STD_I16BE, 3, .shape = {1, 2, 3}});
  fixture_group(file, "a");
  fixture_values(file, "null", H5T_NATIVE_FLOAT, -1, NULL);
  link_to(file, "/", "b/up");
  link_to(file, "b/deep", "c");
  H5Lcreate_soft("/b/deep/w", file, "soft", H5P_DEFAULT, H5P_DEFAULT);
  H5Lcreate_external("absent.h5", "/x", file, "outside", H5P_DEFAULT, H5P_DEFAULT);
  hid_t flag = H5Tenum_create(H5T_NATIVE_INT8), colour = H5Tenum_create(H5T_NATIVE_INT32);
  H5Tenum_insert(flag, "FALSE", &(int8_t){0});
  H5Tenum_insert(flag, "TRUE", &(int8_t){1});
  H5Tenum_insert(colour, "RED", &(int32_t){0});
  fixture_values(file, "a/flag", flag, -1, &(int8_t){1});
  fixture_values(file, "a/colour", colour, 1, &(int32_t){0});
  fixture_values(file, "a/bits", H5Tcreate(H5T_OPAQUE, 2), 1, "ab");
  H5Tcommit2(file, "type", colour, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Tclose(colour);
  fixture_end(file);
}

static void describing(h5fast_file *file) {
  const struct {
    const char *name;
    h5fast_info info;
  } cases[] = {
      {"soft", {H5FAST_DATASET, H5FAST_I16, "integer", 6, 3, {1, 2, 3}}},
      {"a/flag", {H5FAST_DATASET, H5FAST_BOOL, "bool", 1, 0, {0}}},
      {"a/colour", {H5FAST_DATASET, H5FAST_I32, "enum", 1, 1, {1}}},
      {"a/bits", {H5FAST_DATASET, H5FAST_OTHER, "opaque", 1, 1, {1}}},
      {"null", {H5FAST_DATASET, H5FAST_F32, "float", 0, -1, {0}}},
      {"/a/", {H5FAST_GROUP, H5FAST_OTHER, "", 3, -1, {0}}},
      {"type", {H5FAST_DATATYPE, H5FAST_OTHER, "", 0, -1, {0}}},
  };
  for (int i = 0; i < COUNT(cases); i++) {
    h5fast_info got, wanted = cases[i].info;
    OK(h5fast_describe(file, cases[i].name, &got, &error));
    EXPECT(got.kind == wanted.kind && got.dtype == wanted.dtype && got.count == wanted.count);
    EXPECT(!strcmp(got.type_class, wanted.type_class) && got.ndim == wanted.ndim);
    EXPECT(!memcmp(got.shape, wanted.shape, sizeof got.shape));
  }
  EXPECT(h5fast_describe(file, "a", NULL, NULL) == H5FAST_OK);
  EXPECT(h5fast_describe(file, "a/flag/x", NULL, NULL) == H5FAST_E_NOT_FOUND);
}

static int list(const h5fast_node *node, void *context) {
  EXPECT(!strcmp(strrchr(node->path, '/') + 1, node->name));
  size_t used = strlen(listing);
  snprintf(listing + used, sizeof listing - used, "%d%c%d %s%s%s%s%s|", node->depth,
           "?GDTL"[node->info.kind], (int)node->info.count, node->path, node->cut ? "..." : "",
           node->target ? ">" : "", node->target_file ? node->target_file : "",
           node->target ? node->target : "");
  return context && !strcmp(node->name, context);
}

static void expect_listing(h5fast_file *file, const char *group, int depth, const char *wanted) {
  *listing = '\0';
  OK(h5fast_tree(file, group, depth, list, NULL, &error));
  expect(!strcmp(listing, wanted), wanted, listing, __FILE__, __LINE__);
}

#define FIRST "1G3 /a|2D1 /a/bits|2D1 /a/colour|2D1 /a/flag|1G2 /b|"
#define LAST "1D0 /null|1L0 /outside>absent.h5/x|1L0 /soft>/b/deep/w|1T0 /type|"

static void listing_the_tree(h5fast_file *file) {
  expect_listing(file, "/", 0, FIRST "2G1 /b/deep|3D6 /b/deep/w|2G7 /b/up>/|1G1 /c>/b/deep|" LAST);
  /* A group that was cut under one path is still listed under a shorter one. */
  expect_listing(file, "/", 2, FIRST "2G1 /b/deep...|2G7 /b/up>/|1G1 /c|2D6 /c/w|" LAST);
  expect_listing(file, "b//deep/", 0, "1D6 /b/deep/w|");

  *listing = '\0';
  FAILS(H5FAST_E_CANCELLED, "/a/bits", h5fast_tree(file, "/", 0, list, "bits", &error));
  EXPECT(!strcmp(listing, "1G3 /a|2D1 /a/bits|"));
  FAILS(H5FAST_E_DTYPE, "not a group", h5fast_tree(file, "null", 0, list, NULL, &error));
  FAILS(H5FAST_E_NOT_FOUND, "nowhere", h5fast_tree(file, "nowhere", 0, list, NULL, &error));
  FAILS(H5FAST_E_ARGUMENT, "depth", h5fast_tree(file, "/", -1, list, NULL, &error));
}

static int count_nodes(const h5fast_node *node, void *count) {
  (void)node;
  return ++*(int *)count > 100000;
}

/* Each group links twice to the next, so there are 2 to the power of LEVELS paths. */
static void a_deep_stack_of_diamonds(void) {
  enum { LEVELS = 1500 };
  hid_t out = fixture_begin("diamonds.h5"), group = H5Gopen2(out, "/", H5P_DEFAULT);
  for (int level = 0; level < LEVELS; level++) {
    hid_t next = H5Gcreate2(group, "l", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    link_to(group, "l", "r");
    H5Gclose(group);
    group = next;
  }
  H5Gclose(group);
  fixture_end(out);

  h5fast_file *file;
  OK(h5fast_open("diamonds.h5", NULL, &file, &error));
  int by_default = 0, in_all = 0;
  OK(h5fast_tree(file, "/", 0, count_nodes, &by_default, &error));
  OK(h5fast_tree(file, "/", INT32_MAX, count_nodes, &in_all, &error));
  EXPECT(by_default == 2 * 100 && in_all == 2 * LEVELS);
  h5fast_close(file);

  OK(h5fast_open("diamonds.h5", OPENING(.max_bytes = 50000), &file, &error));
  FAILS(H5FAST_E_LIMIT, "50000", h5fast_tree(file, "/", INT32_MAX, count_nodes, &in_all, &error));
  h5fast_close(file);
}

static int close_at_first_node(const h5fast_node *node, void *context) {
  h5fast_file **file = context;
  if (*file) OK(h5fast_describe(*file, node->path, NULL, &error));
  h5fast_close(*file);
  *file = NULL;
  return list(node, NULL);
}

int main(void) {
  write_file();
  h5fast_file *file;
  OK(h5fast_open("tree.h5", NULL, &file, &error));
  describing(file);
  listing_the_tree(file);
  a_deep_stack_of_diamonds();

  *listing = '\0';
  OK(h5fast_tree(file, "/", 0, close_at_first_node, &file, &error));
  EXPECT(strstr(listing, LAST) && H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0);
}
