#include "pmd/ethdev/interrupt_thread.h"

#include <rte_alarm.h>

#include <atomic>
#include <thread>

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {
namespace {

struct Errand {
  std::atomic<const std::function<int()>*> call;
  int result = 0;
  std::atomic<bool> is_done = false;
};

void run_errand(void* argument) {
  Errand& errand = *static_cast<Errand*>(argument);
  errand.result = (*errand.call.load())();
  errand.is_done = true;
}

}  // namespace

int run_on_interrupt_thread(const std::function<int()>& call) {
  constexpr int kNaps = 1000;
  Errand errand;
  errand.call = &call;
  if (rte_thread_is_intr() != 0 || rte_eal_alarm_set(1, run_errand, &errand) != 0) return call();
  for (int naps = 0; naps < kNaps && !errand.is_done; ++naps) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // This waits for a callback that has begun.
  rte_eal_alarm_cancel(run_errand, &errand);
  return errand.is_done ? errand.result : call();
}

}  // namespace uroce::pmd
