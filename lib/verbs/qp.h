// Queue pairs. The program holds handles; only the receiving side of XRC can have more than one.
#pragma once

#include "lib/verbs/srq.h"

namespace uroce::lib {

class QpHandle;

/// A batch of the ibv_wr_* calls.
struct OpenBatch {
  /// The slot after the request that is being built.
  uint32_t end = 0;
  /// The first error, which fails the whole batch.
  uint8_t error = 0;
  /// The setters that the latest request still needs.
  uint8_t missing = 0;
  /// The QP's send_ops_flags.
  uint16_t operations = 0;
};

/// It lives for as long as it has a handle.
class Qp final : public roce::Qp {
 public:
  Qp(Context& context, const ibv_qp_init_attr_ex& attr, std::optional<QpNumber> wanted);
  Qp(const Qp&) = delete;
  Qp& operator=(const Qp&) = delete;
  ~Qp();

  static Qp& of(void* handle);

  [[nodiscard]] ibv_qp_cap capabilities() const;

  [[nodiscard]] LockedEngine& engine() const { return device.engine_of(*this); }
  void move_to(LockedEngine& target);

  /// Raises the event on each handle.
  void announce(ibv_event_type event) const;

  Device& device;
  QpHandle* handles = nullptr;
  OpenBatch batch;
  uint16_t max_inline = 0;
  /// How many multicast groups it is attached to.
  uint16_t groups = 0;
  SpinLock send_lock;
  SpinLock receive_lock;

 private:
  void join_engine(LockedEngine& target);
  void leave_engine();
  void make_queues(Pd* domain, const ibv_qp_cap& cap);

  QueueMemory memory_;
};

/// A handle's data. It is a base so that the ibv_qp can come last, and grow into an ibv_qp_ex.
class QpLinks {
 public:
  QpHandle* next = nullptr;

 protected:
  Qp* qp_ = nullptr;
  /// A PD, or an XRC domain.
  Use<Object> domain_;
  Use<Cq> send_cq_;
  Use<Cq> receive_cq_;
  Use<Srq> srq_;
};

/// It keeps in use what its ibv_qp points to.
class QpHandle : public Object, public QpLinks, public Face<ibv_qp> {
 public:
  QpHandle(Context& context, const ibv_qp_init_attr_ex& attr, std::optional<QpNumber> wanted);
  QpHandle(Context& context, const ibv_qp_open_attr& attr);
  ~QpHandle() override;

  [[nodiscard]] Qp& qp() const { return *qp_; }
  void check_unused() const override;
  /// Null unless the QP was made for the ibv_wr_* calls.
  virtual ibv_qp_ex* extended() { return nullptr; }
  void after_fork() noexcept override;

 private:
  void hold(Qp& qp, void* qp_context);
};

inline Qp& Qp::of(void* handle) { return owner_of<QpHandle>(handle).qp(); }

/// Fills in the ibv_wr_* functions.
void offer_batches(ibv_qp_ex& qp);

/// Throws Error unless a QP of this type can do all of these send_ops_flags.
void check_batch_operations(ibv_qp_type type, uint64_t operations);

/// Takes the QP out of every multicast group.
void leave_groups(Qp& qp) noexcept;

}  // namespace uroce::lib
