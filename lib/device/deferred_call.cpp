#include "lib/device/deferred_call.h"

#include <chrono>
#include <thread>

namespace uroce::lib {

struct DeferredCall::Request {
  const std::function<void()>& call;
  std::exception_ptr failure;
  std::atomic<bool> is_done = false;
};

bool DeferredCall::submit_and_wait(const std::function<void()>& call) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  Request request{call};
  if (Request* none = nullptr; !pending_.compare_exchange_strong(none, &request)) return false;
  for (const auto end = Clock::now() + 1s; !request.is_done; std::this_thread::sleep_for(100us)) {
    Request* ours = &request;
    if (Clock::now() > end && pending_.compare_exchange_strong(ours, nullptr)) return false;
  }
  if (request.failure) std::rethrow_exception(request.failure);
  return true;
}

void DeferredCall::run() {
  Request* request = pending_.exchange(nullptr);
  if (request == nullptr) return;
  try {
    request->call();
  } catch (...) {
    request->failure = std::current_exception();
  }
  request->is_done = true;
}

}  // namespace uroce::lib
