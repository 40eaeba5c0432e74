#include "lib/device/ticket_lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <ctime>

#include "roce/base/spin_lock.h"

namespace uroce::lib {

// The program and the progress thread wake each other while they hold the lock, and the one that is
// woken often preempts the holder. It must then sleep, not yield: on a busy machine a yield gives
// the core to another job for a whole time slice, and the unlock does not bring it back.
void TicketLock::wait_for_turn(uint32_t ticket) {
  static constexpr timespec kLongestSleep{.tv_nsec = 10'000'000};
  const int earlier_errno = errno;
  uint32_t serving = 0;
  spin_until([&] { return (serving = serving_.load(std::memory_order_acquire)) == ticket; },
             [&] {
               ++sleepers_;
               syscall(SYS_futex, &serving_, FUTEX_WAIT_PRIVATE, serving, &kLongestSleep);
               --sleepers_;
             });
  errno = earlier_errno;
}

void TicketLock::wake_sleepers() { syscall(SYS_futex, &serving_, FUTEX_WAKE_PRIVATE, INT_MAX); }

}  // namespace uroce::lib
