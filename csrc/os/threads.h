/* Mutexes, conditions and threads. locks.h has the mutexes that the whole process shares. */
#ifndef H5FAST_OS_THREADS_H
#define H5FAST_OS_THREADS_H

#include <pthread.h>
#include <sched.h>

#include "base/base.h"

typedef pthread_mutex_t h5fast_mutex;
#define H5FAST_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define h5fast_mutex_try_lock(mutex) (pthread_mutex_trylock(mutex) == 0)
#define h5fast_mutex_lock pthread_mutex_lock
#define h5fast_mutex_unlock pthread_mutex_unlock

typedef pthread_cond_t h5fast_condition;
#define H5FAST_CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
#define h5fast_condition_reset(condition) pthread_cond_init(condition, NULL)
#define h5fast_condition_wait pthread_cond_wait
#define h5fast_condition_signal pthread_cond_signal
#define h5fast_condition_broadcast pthread_cond_broadcast

typedef pthread_once_t h5fast_once;
#define H5FAST_ONCE_INITIALIZER PTHREAD_ONCE_INIT
#define h5fast_call_once pthread_once

#define h5fast_yield sched_yield

/* Starts up to `count` detached threads that take no signals. Returns how many started. */
int h5fast_start_threads(void *(*run)(void *context), void *context, int count, size_t stack_bytes);

#endif
