#include "pmd/ethdev/control_thread.h"

#include <csignal>

#include "pmd/ethdev/dpdk.h"
#include "pmd/kernel/descriptor.h"

namespace uroce::pmd {

ControlThread::ControlThread(std::function<Duration()> tick) {
  state_->tick = std::move(tick);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int error = create_control_thread<State, serve>(thread_, "uroce-port", *state_);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) refuse(error, "cannot start the port's control thread: ", describe_errno(error));
}

ControlThread::~ControlThread() {
  if (is_in_child()) {
    // Destroying the condition variable would wait for the thread that sleeps on it in the parent.
    [[maybe_unused]] const State* const abandoned = state_.release();
    return;
  }
  {
    const Lock held = lock();
    state_->is_stopping = true;
    wake();
  }
  pthread_join(thread_, nullptr);
}

ControlThread::Lock ControlThread::lock() const {
  return is_in_child() ? Lock() : Lock(state_->mutex);
}

void ControlThread::run(Lock& held, const std::function<void()>& call) {
  if (is_in_child()) return call();
  state_->call = &call;
  wake();
  state_->changed.wait(held, [this] { return state_->call == nullptr; });
  if (state_->failure) std::rethrow_exception(std::exchange(state_->failure, nullptr));
}

void ControlThread::serve(State& state) {
  for (Lock held(state.mutex); !state.is_stopping;) {
    if (state.call != nullptr) {
      try {
        (*state.call)();
      } catch (...) {
        state.failure = std::current_exception();
      }
      state.call = nullptr;
      state.changed.notify_all();
    }
    state.changed.wait_for(held, state.tick());
  }
  // A call may have made this thread an lcore.
  rte_thread_unregister();
}

}  // namespace uroce::pmd
