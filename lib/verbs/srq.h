// Shared receive queues.
#pragma once

#include "lib/verbs/cq.h"

namespace uroce::lib {

class Srq final : public Object, public Face<ibv_srq>, public roce::SharedReceiveQueue {
 public:
  Srq(Context& context, const ibv_srq_init_attr_ex& attr);
  ~Srq() override;

  [[nodiscard]] bool is_xrc() const { return static_cast<bool>(xrcd_); }

  /// Needs both locks.
  void modify(const ibv_srq_attr& attr, int mask);

  void after_fork() noexcept override;

  SpinLock post_lock;

 private:
  void set_shape(uint32_t depth, uint32_t sges);

  Use<Pd> pd_;
  Use<Xrcd> xrcd_;
  Use<Cq> cq_;
  QueueMemory memory_;
};

}  // namespace uroce::lib
