/* Many items in one call: stacked, padded, or each into its own tensor. */
#include <math.h>

#include "support/expect.h"
#include "support/fixtures.h"

static h5fast_file *first, *second;
static fixture stereo, mono, other;

static void crops_from_two_files(void) {
  enum { CROPS = 50, FRAMES = 40 };
  h5fast_slice slices[CROPS];
  h5fast_item items[CROPS];
  uint64_t seed = 2;
  for (int i = 0; i < CROPS; i++) {
    slices[i] = (h5fast_slice){.start = draw(&seed, 50), .count = FRAMES};
    items[i] = (h5fast_item){i % 3 ? first : second, "clip", &slices[i], 1};
  }
  float out[CROPS][FRAMES * 2];
  int64_t lengths[CROPS];
  for (int reshape = 0; reshape < 2; reshape++) {
    memset(out, 0, sizeof out);
    h5fast_tensor stack = reshape ? TENSOR(out, H5FAST_F32, CROPS, FRAMES * 2)
                                  : TENSOR(out, H5FAST_F32, CROPS, FRAMES, 2);
    OK(h5fast_load_batch(items, CROPS, &stack, NULL, lengths, READING(.reshape = reshape), &error));
    for (int i = 0; i < CROPS; i++) {
      EXPECT(fixture_matches(i % 3 ? &stereo : &other, slices[i].start * 2, FRAMES * 2, out[i]));
      EXPECT(lengths[i] == FRAMES);
    }
  }
}

static void padding_is_at_the_end_of_each_axis_and_unscaled(void) {
  const h5fast_item items[] = {
      {first, "clip", &(h5fast_slice){.start = 97, .count = H5FAST_ALL}, 1},
      {first, "mono", NULL, 0},
      {first, "clip", &(h5fast_slice){.start = 100, .count = H5FAST_ALL}, 1},
      {first, "clip", &(h5fast_slice){.count = 6}, 1},
  };
  /* Batch, frames, channels, laid out with the channels first and a gap after each row. */
  float out[4][2][7];
  memset(out, UNTOUCHED, sizeof out);
  h5fast_tensor stack = {out, H5FAST_F32, 3, LIST(4, 6, 2), LIST(56, 4, 28)};
  int64_t lengths[4];
  OK(h5fast_load_batch(items, 4, &stack, &(double){-1}, lengths, READING(.scale = &(double){2}),
                       &error));
  EXPECT(!memcmp(lengths, LIST(3, 5, 0, 6), sizeof lengths));
  for (int i = 0; i < 4; i++)
    for (int channel = 0; channel < 2; channel++) {
      for (int frame = 0; frame < 6; frame++) {
        double value = i == 1
                           ? fixture_value(&mono, frame)
                           : fixture_value(&stereo, (items[i].slices->start + frame) * 2 + channel);
        bool is_data = frame < lengths[i] && (i != 1 || channel == 0);
        EXPECT(out[i][channel][frame] == (is_data ? 2 * value : -1));
      }
      EXPECT(is_untouched(&out[i][channel][6], sizeof(float)));
    }

  int16_t shorts[6][2];
  OK(h5fast_load_batch(items, 1, &TENSOR(shorts, H5FAST_I16, 1, 6, 2), &(double){-100}, NULL, NULL,
                       &error));
  EXPECT(shorts[2][1] == fixture_value(&stereo, 199) && shorts[3][0] == -100);
  const double unfit[] = {0.5, 40000, NAN};
  for (int i = 0; i < COUNT(unfit); i++)
    FAILS(H5FAST_E_DTYPE, "pad value",
          h5fast_load_batch(items, 1, &TENSOR(shorts, H5FAST_I16, 1, 6, 2), &unfit[i], NULL, NULL,
                            &error));
}

static void one_bad_item_leaves_everything_untouched(void) {
  float out[2][5][2];
  int64_t lengths[2];
  memset(out, UNTOUCHED, sizeof out);
  memset(lengths, UNTOUCHED, sizeof lengths);
  h5fast_tensor stack = TENSOR(out, H5FAST_F32, 2, 5, 2);
  h5fast_item items[2] = {{first, "clip", &(h5fast_slice){.count = 5}, 1}};
  const double *zero = &(double){0};
  const struct {
    h5fast_item item;
    const double *pad;
    h5fast_status status;
    const char *words;
  } cases[] = {
      {{first, "mono", NULL, 0}, NULL, H5FAST_E_SHAPE, "(5, 1), but the target's is (5, 2)"},
      {{first, "clip", NULL, 0}, zero, H5FAST_E_SHAPE, "(100, 2), but the target's is (5, 2)"},
      {{first, "scalar", NULL, 0}, zero, H5FAST_E_SHAPE, "shape ()"},
      {{second, "mono", NULL, 0}, zero, H5FAST_E_NOT_FOUND, "second.h5"},
      {{first, "clip", &(h5fast_slice){0, 1, 0, LIST(100)}, 1}, zero, H5FAST_E_RANGE, "/clip"},
      {{NULL, "clip", NULL, 0}, zero, H5FAST_E_ARGUMENT, "items[1].file"},
      {{first, NULL, NULL, 0}, zero, H5FAST_E_ARGUMENT, "items[1].name"},
  };
  for (int i = 0; i < COUNT(cases); i++) {
    items[1] = cases[i].item;
    FAILS(cases[i].status, cases[i].words,
          h5fast_load_batch(items, 2, &stack, cases[i].pad, lengths, NULL, &error));
  }
  FAILS(H5FAST_E_SHAPE, "(2, 5, 2)", h5fast_load_batch(items, 1, &stack, NULL, NULL, NULL, &error));
  items[1] = items[0];
  FAILS(H5FAST_E_ARGUMENT, "reshape",
        h5fast_load_batch(items, 2, &stack, zero, NULL, READING(.reshape = 1), &error));
  FAILS(H5FAST_E_ARGUMENT, "-1", h5fast_load_batch(items, -1, &stack, NULL, NULL, NULL, &error));
  OK(h5fast_load_batch(NULL, 0, &TENSOR(NULL, H5FAST_F32, 0, 5), zero, NULL, NULL, &error));
  EXPECT(is_untouched(out, sizeof out) && is_untouched(lengths, sizeof lengths));
}

static void a_model_loads_whole_or_not_at_all(void) {
  float clip[200];
  double scalar;
  memset(clip, UNTOUCHED, sizeof clip);
  const h5fast_item items[] = {{.file = first, .name = "clip"}, {.file = first, .name = "scalar"}};
  h5fast_tensor outs[] = {TENSOR(clip, H5FAST_F32, 100, 2), TENSOR(&scalar, H5FAST_F64, 1)};
  FAILS(H5FAST_E_SHAPE, "/scalar", h5fast_load_many(items, 2, outs, NULL, &error));
  EXPECT(is_untouched(clip, sizeof clip));
  outs[1].ndim = 0;
  OK(h5fast_load_many(items, 2, outs, NULL, &error));
  EXPECT(fixture_matches(&stereo, 0, 200, clip) && scalar == 9);
  OK(h5fast_load_many(NULL, 0, NULL, NULL, &error));
}

int main(void) {
  stereo = (fixture){"clip", H5T_STD_I16LE, 2, {100, 2}, {16, 2}, .filters = {SHUFFLE, GZIP}};
  mono = (fixture){"mono", H5T_IEEE_F64LE, 2, .shape = {5, 1}};
  other = (fixture){"clip", H5T_IEEE_F32BE, 2, {90, 2}, {7, 1}, .sparse = true};
  hid_t out = fixture_begin("first.h5");
  fixture_write(out, &stereo);
  fixture_write(out, &mono);
  fixture_values(out, "scalar", H5T_NATIVE_INT, -1, &(int){9});
  fixture_end(out);
  fixture_file("second.h5", &other, 1);

  OK(h5fast_open("first.h5", NULL, &first, &error));
  OK(h5fast_open("second.h5", NULL, &second, &error));
  crops_from_two_files();
  padding_is_at_the_end_of_each_axis_and_unscaled();
  one_bad_item_leaves_everything_untouched();
  a_model_loads_whole_or_not_at_all();
  h5fast_close(first);
  h5fast_close(second);
}
