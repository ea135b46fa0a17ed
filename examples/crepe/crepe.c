/* Lists the CREPE pitch tracker's tiny model and loads its 38 tensors, checking every shape.
 *
 *   cmake -S . -B build -Dh5fast_DIR="$(h5fast config --cmake-dir)" && cmake --build build
 *   python make_model.py model-tiny.h5    # or use the trained one, from marl/crepe
 *   build/crepe model-tiny.h5
 */
#include <ctype.h>
#include <h5fast.h>
#include <inttypes.h>
#include <stdio.h>

enum { LAYERS = 6, TENSORS = 6 * LAYERS + 2 };

typedef struct {
  int count;
  char names[TENSORS][64];
  int64_t shapes[TENSORS][4];
  h5fast_tensor tensors[TENSORS];
} model;

static void declare(model *model, const char *layer, const char *weight, int ndim,
                    const int64_t *shape) {
  int i = model->count++;
  snprintf(model->names[i], sizeof model->names[i], "/%s/%s_3/%s:0", layer, layer, weight);
  for (int axis = 0; axis < ndim; axis++) model->shapes[i][axis] = shape[axis];
  model->tensors[i] = (h5fast_tensor){.dtype = H5FAST_F32, .ndim = ndim, .shape = model->shapes[i]};
}

static void declare_crepe(model *model) {
  static const int64_t filters[LAYERS] = {128, 16, 16, 16, 32, 64};
  static const char *const statistics[] = {"gamma", "beta", "moving_mean", "moving_variance"};
  for (int n = 0; n < LAYERS; n++) {
    const int64_t kernel[] = {n ? 64 : 512, 1, n ? filters[n - 1] : 1, filters[n]};
    char layer[16];
    snprintf(layer, sizeof layer, "conv%c", '1' + n);
    declare(model, layer, "kernel", 4, kernel);
    declare(model, layer, "bias", 1, &filters[n]);
    snprintf(layer, sizeof layer, "conv%c-BN", '1' + n);
    for (int k = 0; k < 4; k++) declare(model, layer, statistics[k], 1, &filters[n]);
  }
  const int64_t classifier[] = {256, 360};
  declare(model, "classifier", "kernel", 2, classifier);
  declare(model, "classifier", "bias", 1, &classifier[1]);
}

static int64_t count_of(const h5fast_tensor *tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->ndim; axis++) count *= tensor->shape[axis];
  return count;
}

static int print_node(const h5fast_node *node, void *context) {
  (void)context;
  printf("%*s", 2 * (node->depth - 1), "");
  /* A name is whatever the file says, so keep it from steering the terminal. */
  for (const char *c = node->name; *c; c++) putchar(isprint((unsigned char)*c) ? *c : '?');
  if (node->info.kind == H5FAST_GROUP) putchar('/');
  if (node->info.kind == H5FAST_DATASET) {
    printf("  %s ", h5fast_dtype_name(node->info.dtype));
    for (int axis = 0; axis < node->info.ndim; axis++)
      printf("%s%" PRId64, axis ? " x " : "", node->info.shape[axis]);
  }
  putchar('\n');
  return 0;
}

static h5fast_status list_and_load(const char *path, model *model, h5fast_error *error) {
  h5fast_file *file;
  h5fast_status status = h5fast_open(path, NULL, &file, error);
  if (!status) status = h5fast_tree(file, "/", 0, print_node, NULL, error);

  h5fast_item items[TENSORS];
  for (int i = 0; i < TENSORS; i++) items[i] = (h5fast_item){.file = file, .name = model->names[i]};
  if (!status) status = h5fast_load_many(items, TENSORS, model->tensors, NULL, error);
  h5fast_close(file);
  return status;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: crepe MODEL.h5\n");
    return 2;
  }
  model model = {0};
  declare_crepe(&model);

  int64_t total = 0;
  for (int i = 0; i < TENSORS; i++) total += count_of(&model.tensors[i]);
  float *weights = h5fast_allocate(total * sizeof *weights, 0), *next = weights;
  if (!weights) {
    fprintf(stderr, "out of memory\n");
    return 1;
  }
  for (int i = 0; i < TENSORS; i++) {
    model.tensors[i].data = next;
    next += count_of(&model.tensors[i]);
  }

  h5fast_error error;
  h5fast_status status = list_and_load(argv[1], &model, &error);
  if (status) {
    fprintf(stderr, "%s\n", error.message);
  } else {
    double sum = 0;
    for (int64_t i = 0; i < total; i++) sum += weights[i];
    printf("loaded %d tensors, %" PRId64 " values, sum %.6f\n", model.count, total, sum);
  }
  h5fast_free(weights);
  return status != H5FAST_OK;
}
