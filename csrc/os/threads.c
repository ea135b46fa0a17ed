#include "os/threads.h"

#include <signal.h>

#include "os/system.h"

int h5fast_start_threads(void *(*run)(void *context), void *context, int count,
                         size_t stack_bytes) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return 0;
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  /* Signals belong to the application's threads, except for faults that ours cause. */
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGBUS);
  sigdelset(&blocked, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  int started = 0;
  for (pthread_t thread; started < count && !pthread_create(&thread, &attributes, run, context);
       started++) {
#ifdef H5FAST_LINUX_CALLS
    pthread_setname_np(thread, "h5fast");
#endif
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}
