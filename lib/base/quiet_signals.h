// Keeping the program's signals out of the library's threads.
#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace uroce::lib {

/// While it lives, new threads start with all signals blocked but those of their own faults.
class QuietSignals {
 public:
  QuietSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &earlier_);
  }
  QuietSignals(const QuietSignals&) = delete;
  QuietSignals& operator=(const QuietSignals&) = delete;
  ~QuietSignals() { pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

 private:
  sigset_t earlier_{};
};

}  // namespace uroce::lib
