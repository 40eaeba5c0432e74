#include "pmd/ethdev/interrupt_thread.h"

#include <rte_alarm.h>

#include <atomic>
#include <thread>

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {
namespace {

struct Request {
  std::atomic<const std::function<int()>*> call;
  int result = 0;
  std::atomic<bool> is_done = false;
};

void run_request(void* argument) {
  Request& request = *static_cast<Request*>(argument);
  request.result = (*request.call.load())();
  request.is_done = true;
}

}  // namespace

int run_on_interrupt_thread(const std::function<int()>& call) {
  constexpr int kMostWaits = 1000;
  Request request;
  request.call = &call;
  if (rte_thread_is_intr() != 0 || rte_eal_alarm_set(1, run_request, &request) != 0) return call();
  for (int waits = 0; waits < kMostWaits && !request.is_done; ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // If the callback is running, this waits for it.
  rte_eal_alarm_cancel(run_request, &request);
  return request.is_done ? request.result : call();
}

}  // namespace uroce::pmd
