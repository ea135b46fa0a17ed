/* Stands in for the allocator, pread and the locks, in every library of the process, to count calls
 * or make one fail. It needs glibc, and works beneath the sanitizers. */
#ifndef INTERCEPT_H
#define INTERCEPT_H

typedef enum {
  ALLOCATION, /* by h5fast, or a codec other than c-blosc */
  BLOSC_ALLOCATION,
  HDF5_ALLOCATION, /* by libhdf5 */
  OTHER_ALLOCATION,
  RELEASE,
  READ,
  LOCK,
  THREAD,
  EVENT_KINDS
} event;

/* Counts from zero, and fails the `nth` event of this kind; 0 fails none. */
void intercept_start(event kind, long nth);
/* As well, interrupts every other pread and cuts the rest short. */
void intercept_stutter(void);
void intercept_stop(void);
long intercept_count(event kind);

#endif
