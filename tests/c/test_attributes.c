/* Attributes, and strings in attributes and datasets. */
#include "support/expect.h"
#include "support/fixtures.h"

static h5fast_file *file;

/* The same values as the dataset `name` and as the root's attribute `name`. */
static void write_both(hid_t out, const char *name, hid_t type, int length, const void *values) {
  fixture_values(out, name, type, length, values);
  fixture_attribute(out, "/", name, type, length, values);
}

static void write_file(void) {
  hid_t out = fixture_begin("attributes.h5");
  hid_t variable = fixture_string_type(H5T_VARIABLE, H5T_STR_NULLTERM);
  write_both(out, "variable", variable, 4, (const char *[]){"dense", "", NULL, "caf\xc3\xa9 "});
  write_both(out, "one", variable, -1, &(const char *){"1"});
  write_both(out, "fixed", fixture_string_type(4, H5T_STR_NULLPAD), 3, "fullab\0\0c \0\0");
  write_both(out, "spaced", fixture_string_type(4, H5T_STR_SPACEPAD), 2, "a b     ");
  write_both(out, "none", H5T_NATIVE_DOUBLE, 0, "");
  write_both(out, "null", variable, -1, NULL);
  write_both(out, "numbers", H5T_STD_I16BE, 4, "\x00\x01\xff\xfe\x01\x00\x00\x04");
  static char long_text[5000];
  memset(long_text, 'x', sizeof long_text - 1);
  write_both(out, "long", variable, 3, (const char *[]){long_text, long_text, long_text});

  hid_t odd = H5Tcopy(H5T_STD_I16LE);
  H5Tset_precision(odd, 12);
  H5Tset_offset(odd, 2);
  fixture_attribute(out, "fixed", "odd", odd, -1, "\xf4\x3f");
  fixture_attribute(out, "fixed", "Rate", H5T_NATIVE_INT64, -1, &(int64_t){44100});
  fixture_end(out);
}

static void expect_strings(h5fast_strings *strings, const char *wanted) {
  char joined[256] = "";
  for (int i = 0; i < strings->count; i++) strcat(strcat(joined, strings->items[i]), "|");
  expect(!strcmp(joined, wanted), wanted, joined, __FILE__, __LINE__);
  h5fast_strings_free(strings);
  EXPECT(strings->count == 0 && strings->items == NULL);
}

static void strings(void) {
  static const char *const cases[][2] = {{"variable", "dense|||caf\xc3\xa9 |"},
                                         {"one", "1|"},
                                         {"fixed", "full|ab|c |"},
                                         {"spaced", "a b||"},
                                         {"none", ""},
                                         {"null", ""}};
  h5fast_strings list;
  for (int i = 0; i < COUNT(cases); i++) {
    OK(h5fast_load_strings(file, cases[i][0], &list, &error));
    expect_strings(&list, cases[i][1]);
    OK(h5fast_attribute_load_strings(file, "/", cases[i][0], &list, &error));
    expect_strings(&list, cases[i][1]);
  }
  memset(&list, UNTOUCHED, sizeof list);
  FAILS(H5FAST_E_DTYPE, "integer", h5fast_load_strings(file, "numbers", &list, &error));
  expect_strings(&list, "");
  FAILS(H5FAST_E_DTYPE, "attribute 'numbers'",
        h5fast_attribute_load_strings(file, "/", "numbers", &list, &error));

  h5fast_file *limited;
  OK(h5fast_open("attributes.h5", OPENING(.max_bytes = 12000), &limited, &error));
  FAILS(H5FAST_E_LIMIT, "12000", h5fast_load_strings(limited, "long", &list, &error));
  FAILS(H5FAST_E_LIMIT, "12000",
        h5fast_attribute_load_strings(limited, "/", "long", &list, &error));
  h5fast_close(limited);
}

static void names_and_descriptions(void) {
  h5fast_strings names;
  OK(h5fast_attribute_names(file, "/", &names, &error));
  expect_strings(&names, "fixed|long|none|null|numbers|one|spaced|variable|");
  OK(h5fast_attribute_names(file, "fixed", &names, &error));
  expect_strings(&names, "Rate|odd|");
  OK(h5fast_attribute_names(file, "one", &names, &error));
  expect_strings(&names, "");

  h5fast_info info;
  OK(h5fast_attribute_describe(file, "/", "numbers", &info, &error));
  EXPECT(info.dtype == H5FAST_I16 && info.ndim == 1 && info.shape[0] == 4 && info.count == 4);
  OK(h5fast_attribute_describe(file, "/", "null", &info, &error));
  EXPECT(!strcmp(info.type_class, "string") && info.ndim == -1 && info.count == 0);
  EXPECT(h5fast_attribute_describe(file, "/", "one", NULL, NULL) == H5FAST_OK);
  EXPECT(h5fast_attribute_describe(file, "/", "", NULL, NULL) == H5FAST_E_NOT_FOUND);
  FAILS(H5FAST_E_NOT_FOUND, "attributes.h5: /one: has no attribute 'raw\\x0a'",
        h5fast_attribute_describe(file, "one", "raw\n", &info, &error));
}

static void numbers(void) {
  int32_t value;
  h5fast_tensor scalar = {.data = &value, .dtype = H5FAST_I32};
  OK(h5fast_attribute_load(file, "fixed", "Rate", &scalar, NULL, &error));
  EXPECT(value == 44100);
  OK(h5fast_attribute_load(file, "fixed", "odd", &scalar, NULL, &error));
  EXPECT(value == -3);

  float out[4];
  h5fast_tensor transposed = {out, H5FAST_F32, 2, LIST(2, 2), LIST(4, 8)};
  OK(h5fast_attribute_load(file, "/", "numbers", &transposed,
                           READING(.reshape = 1, .scale = &(double){0.5}), &error));
  EXPECT(out[0] == 0.5f && out[2] == -1 && out[1] == 128 && out[3] == 2);
  OK(h5fast_attribute_load(file, "/", "none", &TENSOR(NULL, H5FAST_F32, 0), NULL, &error));

  memset(out, UNTOUCHED, sizeof out);
  FAILS(H5FAST_E_SHAPE, "(4,), but the target's is (2, 2)",
        h5fast_attribute_load(file, "/", "numbers", &transposed, NULL, &error));
  FAILS(H5FAST_E_DTYPE, "string",
        h5fast_attribute_load(file, "/", "fixed", &TENSOR(out, H5FAST_F32, 3), NULL, &error));
  FAILS(H5FAST_E_SHAPE, "null", h5fast_attribute_load(file, "/", "null", &scalar, NULL, &error));
  EXPECT(is_untouched(out, sizeof out));
  FAILS(H5FAST_E_DTYPE, "does not fit in int8",
        h5fast_attribute_load(file, "/", "numbers", &TENSOR(out, H5FAST_I8, 4), NULL, &error));
}

int main(void) {
  write_file();
  OK(h5fast_open("attributes.h5", NULL, &file, &error));
  strings();
  names_and_descriptions();
  numbers();
  h5fast_close(file);
}
