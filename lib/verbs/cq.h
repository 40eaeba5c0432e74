// Completion queues and their channels.
#pragma once

#include "lib/verbs/domain.h"

namespace uroce::lib {

struct Channel;

class Cq final : public Object, public Face<ibv_cq_ex>, public roce::CompletionQueue {
 public:
  Cq(Context& context, const ibv_cq_init_attr_ex& attr);
  ~Cq() override;

  ibv_cq* plain() { return ibv_cq_ex_to_cq(&verbs); }

  /// How many entries wait. If there are none, it gives the engine a step first.
  [[gnu::always_inline]] uint32_t available() {
    if (const uint32_t waiting = size(); waiting != 0) return waiting;
    if (!device_.has(UROCE_DEVICE_DEDICATED_POLLING))
      device_.poll(feeder_.load(std::memory_order_relaxed));
    return size();
  }

  [[nodiscard]] Progress* progress() const { return device_.progress(); }

  /// Needs the device's lock.
  void feed_from(LockedEngine* engine);

  /// Needs both locks.
  void set_capacity(uint64_t entries);

  /// Queues an event on the channel, if there is one.
  void fire();

  void after_fork() noexcept override;

  SpinLock poll_lock;
  /// The entry that an extended poll is at.
  roce::Completion current{};
  /// The last wall-clock timestamp that was read.
  Duration last_wallclock{};
  /// Its place among the CQs that have events in their channel.
  boost::intrusive::list_member_hook<> fired_hook;
  uint32_t times_fired = 0;

 private:
  Device& device_;
  /// The engine that feeds it; null if none does, or several.
  std::atomic<LockedEngine*> feeder_ = nullptr;
  Use<Pd> parent_;
  Use<Channel> channel_;
  QueueMemory memory_;
};

struct Channel final : Object, Face<ibv_comp_channel> {
  explicit Channel(Context& context);

  /// The CQ of the oldest event, or null.
  Cq* take();

  void after_fork() noexcept override;

  EventFd signal;
  boost::intrusive::list<
      Cq, boost::intrusive::member_hook<Cq, boost::intrusive::list_member_hook<>, &Cq::fired_hook>>
      fired;
};

/// Fills in the polling functions of an extended CQ.
void offer_extended_polling(ibv_cq_ex& cq);

}  // namespace uroce::lib
