/* The one place that decides who answers a question about a file's metadata: our parser, and
 * libhdf5 only for what that declines. Damage is not declined, so libhdf5 never sees it.
 *
 *   h5fast_question question = h5fast_question_on(group, error);
 *   while (h5fast_ask(&question)) question.status = question.whom->count_links(group, &n, error);
 *
 * The body may run several times, so it must undo what an earlier run has left. */
#ifndef H5FAST_ASK_H
#define H5FAST_ASK_H

#include "format/format.h"
#include "libhdf5/libhdf5.h"

typedef struct {
  const h5fast_metadata *whom; /* NULL at first */
  h5fast_status status;
  bool suits_parser;
  h5fast_attempts attempts; /* libhdf5's */
} h5fast_question;

/* Whether the parser is asked about the file's objects. */
static inline bool h5fast_file_is_parsed(const h5fast_file *file) {
  return file->options.accelerate >= 0 && !file->declined;
}

static inline h5fast_question h5fast_question_on(const h5fast_object *object, h5fast_error *error) {
  return (h5fast_question){.suits_parser = object->format,
                           .attempts = {.file = object->file, .error = error}};
}

/* Chooses whom to ask next, or returns false once `status` is the answer. */
static inline bool h5fast_ask(h5fast_question *question) {
  if (!question->whom && question->suits_parser) {
    question->whom = &h5fast_format_metadata;
    return true;
  }
  if (question->whom == &h5fast_format_metadata &&
      (question->status != H5FAST_E_UNSUPPORTED ||
       !h5fast_file_is_trusted(question->attempts.file))) {
    return false;
  }
  question->whom = &h5fast_hdf5_metadata;
  question->attempts.status = question->status;
  bool goes_on = h5fast_attempt(&question->attempts);
  question->status = question->attempts.status;
  return goes_on;
}

#endif
