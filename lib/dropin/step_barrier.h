// Lets the poll step that another thread is in finish before the process ends.
//
// A step places a WRITE and then sends its ACK. A program that spins on the memory can see the data
// in between. If it ended then, the sender would get an error for a WRITE that has arrived.
#pragma once

namespace uroce::lib {
class Device;
}

namespace uroce::dropin {

/// Names the process's device to wait_for_poll_step(), for as long as it lives.
class StepBarrier {
 public:
  explicit StepBarrier(const lib::Device& device) noexcept;
  StepBarrier(const StepBarrier&) = delete;
  StepBarrier& operator=(const StepBarrier&) = delete;
  ~StepBarrier();

  /// In the child of a fork().
  static void after_fork() noexcept;
};

/// Waits for a second at most. It allocates nothing and takes no lock, so a signal handler may call
/// it. It does nothing in a child of vfork(), whose end leaves the parent's threads running.
void wait_for_poll_step() noexcept;

}  // namespace uroce::dropin
