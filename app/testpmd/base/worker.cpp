#include "app/testpmd/base/worker.h"

#include <rte_launch.h>
#include <rte_lcore.h>

#include <cstring>
#include <thread>

#include "roce/base/error.h"

namespace uroce::testpmd {

std::vector<unsigned> Worker::lcores() {
  std::vector<unsigned> all;
  unsigned lcore = 0;
  RTE_LCORE_FOREACH_WORKER(lcore) { all.push_back(lcore); }
  return all;
}

Worker::Worker(unsigned lcore, std::function<void()> job) : lcore_(lcore), job_(std::move(job)) {
  const auto work = [](void* argument) {
    Worker& worker = *static_cast<Worker*>(argument);
    if (worker.state_ == State::kLaunched) worker.job_();
    worker.state_ = State::kDone;
    return 0;
  };
  state_ = State::kLaunched;
  if (const int error = rte_eal_remote_launch(work, this, lcore); error != 0) {
    refuse(-error, "cannot launch lcore ", lcore, ": ", strerror(-error));
  }
}

Worker::~Worker() {
  while (!done()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  rte_eal_wait_lcore(lcore_);
}

}  // namespace uroce::testpmd
