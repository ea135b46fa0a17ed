/* Plays gzip-compressed 16-bit audio into a level meter, one block of floats at a time.
 *
 *   cmake -S . -B build -Dh5fast_DIR="$(h5fast config --cmake-dir)" && cmake --build build
 *   python make_audio.py tone.h5
 *   build/audio_loop tone.h5
 */
#include <h5fast.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { BLOCK_FRAMES = 256, MAX_CHANNELS = 8 };

typedef struct {
  h5fast_stream *stream;
  int32_t sample_rate;
  int ndim; /* 1 for mono */
  int64_t channels, position;
  double energy[MAX_CHANNELS];
} player;

/* The audio thread's share: it allocates nothing and takes no lock. */
static h5fast_status process_block(player *player, int64_t *frames, h5fast_error *error) {
  float block[BLOCK_FRAMES * MAX_CHANNELS];
  const int64_t shape[] = {BLOCK_FRAMES, player->channels};
  const h5fast_tensor out = {block, H5FAST_F32, player->ndim, shape, NULL};
  h5fast_status status = h5fast_stream_read(player->stream, player->position, &out, frames, error);
  for (int64_t i = 0; i < *frames * player->channels; i++)
    player->energy[i % player->channels] += block[i] * block[i];
  player->position += *frames;
  return status;
}

static h5fast_status open_player(const char *path, player *player, h5fast_error *error) {
  const double full_scale = 1.0 / 32768;
  const h5fast_read_options options = {.size = sizeof options, .scale = &full_scale};
  const h5fast_tensor rate = {.data = &player->sample_rate, .dtype = H5FAST_I32};
  h5fast_info info;
  h5fast_file *file;

  h5fast_status status = h5fast_open(path, NULL, &file, error);
  if (!status) status = h5fast_describe(file, "audio", &info, error);
  if (!status) status = h5fast_attribute_load(file, "audio", "sample_rate", &rate, NULL, error);
  if (!status)
    status = h5fast_stream_open(file, "audio", H5FAST_F32, &options, &player->stream, error);
  h5fast_close(file); /* the stream carries on without it */
  if (status) return status;

  player->ndim = info.ndim;
  player->channels = info.ndim == 1 ? 1 : info.shape[1];
  if (info.ndim <= 2 && player->channels <= MAX_CHANNELS) return H5FAST_OK;
  snprintf(error->message, sizeof error->message, "audio must be frames x at most %d channels",
           MAX_CHANNELS);
  return H5FAST_E_SHAPE;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: audio_loop FILE.h5\n");
    return 2;
  }
  player player = {0};
  h5fast_error error;
  h5fast_status status = open_player(argv[1], &player, &error);
  for (int64_t frames = BLOCK_FRAMES; !status && frames == BLOCK_FRAMES;)
    status = process_block(&player, &frames, &error);
  h5fast_stream_close(player.stream);
  if (status) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }

  printf("played %" PRId64 " frames at %" PRId32 " Hz\n", player.position, player.sample_rate);
  for (int channel = 0; channel < player.channels; channel++)
    printf("channel %d: %.1f dBFS\n", channel,
           10 * log10(player.energy[channel] / player.position));
  return 0;
}
