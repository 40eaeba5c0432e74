#include "lib/verbs/qp.h"

#include <uroce/verbs.h>

#include "lib/verbs/operations.h"
#include "roce/transport/qp_control.h"
#include "roce/wire/syndrome.h"

namespace uroce::lib {
namespace {

struct QpKind {
  ibv_qp_type type;
  wire::Transport transport;
  bool sends;
  /// Into a queue and a CQ that it names itself.
  bool receives;
};

constexpr auto kQpKinds = std::to_array<QpKind>({
    {IBV_QPT_RC, wire::Transport::rc, true, true},
    {IBV_QPT_UC, wire::Transport::uc, true, true},
    {IBV_QPT_UD, wire::Transport::ud, true, true},
    {IBV_QPT_XRC_SEND, wire::Transport::xrc, true, false},
    {IBV_QPT_XRC_RECV, wire::Transport::xrc, false, false},
});

const QpKind& qp_kind(ibv_qp_type type) {
  const auto* kind = std::ranges::find(kQpKinds, type, &QpKind::type);
  if (kind == kQpKinds.end()) refuse(EOPNOTSUPP, "qp_type ", type, " is not RC, UC, UD or XRC");
  return *kind;
}

bool gives(const ibv_qp_init_attr_ex& attr, ibv_qp_init_attr_mask field) {
  return (attr.comp_mask & field) != 0;
}

void check_options(const ibv_qp_init_attr_ex& attr) {
  check_known("comp_mask", attr.comp_mask,
              IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                  IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
  if (gives(attr, IBV_QP_INIT_ATTR_CREATE_FLAGS)) check_known("create_flags", attr.create_flags, 0);
  if (gives(attr, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) {
    check_batch_operations(attr.qp_type, attr.send_ops_flags);
  }
}

Pd* domain_of(const ibv_qp_init_attr_ex& attr) {
  return attr.qp_type == IBV_QPT_XRC_RECV ? nullptr : &owner_of<Pd>(attr.pd);
}

bool is_shared(const ibv_qp_init_attr_ex& attr) {
  return domain_of(attr) == nullptr || domain_of(attr)->needs_locks();
}

/// Only a QP that asks for the ibv_wr_* calls pays for their table, which is a fifth of its cost.
class ExtendedQpHandle final : public QpHandle {
 public:
  ExtendedQpHandle(Context& context, const ibv_qp_init_attr_ex& attr,
                   std::optional<QpNumber> wanted)
      : QpHandle(context, attr, wanted) {
    offer_batches(*extended());
    const auto flush = &uroce_wr_flush;
    std::memcpy(&rest_[kFlush - sizeof(ibv_qp)], static_cast<const void*>(&flush), sizeof flush);
  }

  ibv_qp_ex* extended() override { return reinterpret_cast<ibv_qp_ex*>(&verbs); }

 private:
  /// Where a program has wr_flush if its headers are later than rdma-core 44, whatever ours are.
  static constexpr size_t kFlush = offsetof(ibv_qp_ex, wr_atomic_write) + sizeof(void*);
  static constexpr size_t kSize = std::max(sizeof(ibv_qp_ex), kFlush + sizeof(void*));

  std::array<std::byte, kSize - sizeof(ibv_qp)> rest_{};
};
static_assert(sizeof(QpHandle) == sizeof(Object) + sizeof(QpLinks) + sizeof(ibv_qp),
              "nothing may lie between the ibv_qp and the rest of the ibv_qp_ex");

ibv_qp* create_qp(ibv_context* context, ibv_qp_init_attr_ex& attr, std::optional<QpNumber> number) {
  ibv_qp* made = gives(attr, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
                     ? create<ExtendedQpHandle>(context, attr, number)
                     : create<QpHandle>(context, attr, number);
  if (made != nullptr) attr.cap = Qp::of(made).capabilities();
  return made;
}

/// The CQs of a QP, kept in use while its entries are taken out of them.
class Purge {
 public:
  explicit Purge(const ibv_qp& qp) : number_(QpNumber{qp.qp_num}) {
    if (qp.send_cq != nullptr) cqs_[0] = Use(&owner_of<Cq>(qp.send_cq));
    if (qp.recv_cq != nullptr && qp.recv_cq != qp.send_cq) cqs_[1] = Use(&owner_of<Cq>(qp.recv_cq));
  }

  /// A CQ's lock comes before the device's, so this lets go of that for a while.
  void run(DeviceLock& owner) const {
    for (const Use<Cq>& cq : cqs_) {
      if (cq) cq->purge_unpublished(number_);
    }
    owner.unlock();
    for (const Use<Cq>& cq : cqs_) {
      if (!cq) continue;
      const std::lock_guard guard(cq->poll_lock);
      cq->purge(number_);
    }
    owner.lock();
  }

 private:
  QpNumber number_;
  std::array<Use<Cq>, 2> cqs_;
};

/// For how long the QP repeats a request that gets no answer. Its peer is taken to do the same.
Duration retry_time(const Qp& qp) {
  return wire::timeout_of(qp.attributes.timeout) * (qp.attributes.retry_count + 1);
}

int limit_rate(ibv_qp* verbs, ibv_qp_rate_limit_attr* attr) {
  return control(verbs->context, [&](Device&) {
    if (attr->comp_mask != 0) refuse(EINVAL, "comp_mask must be 0");
    Qp& qp = Qp::of(verbs);
    if (qp.make_rare() == nullptr) throw std::bad_alloc();
    qp.rare->rate_limit = attr->rate_limit;
    qp.rare->pacer.set_burst(attr->max_burst_sz);
    qp.apply_rate();
    qp.engine().notify_posted(qp);
  });
}

}  // namespace

Qp::Qp(Context& context, const ibv_qp_init_attr_ex& attr, std::optional<QpNumber> wanted)
    : device(context.device()), send_lock(is_shared(attr)), receive_lock(is_shared(attr)) {
  const QpKind& kind = qp_kind(attr.qp_type);
  type = kind.type;
  transport = kind.transport;
  opcodes = roce::opcodes_of(type);
  implied_send_flags = attr.sq_sig_all != 0 ? IBV_SEND_SIGNALED : 0;
  serial = device.resources().next_serial();
  pd = kind.sends ? domain_of(attr)->serial() : owner_of<Xrcd>(attr.xrcd).domain->serial;
  if (kind.sends) send_cq = &owner_of<Cq>(attr.send_cq);
  if (kind.receives) receive_cq = &owner_of<Cq>(attr.recv_cq);
  if (kind.receives && attr.srq != nullptr) srq = &owner_of<Srq>(attr.srq);
  if (gives(attr, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) {
    batch.operations = static_cast<uint16_t>(attr.send_ops_flags);
  }
  make_queues(domain_of(attr), attr.cap);

  if (!wanted) {
    number = QpNumber{device.resources().qps.add(*this)};
  } else if (*wanted <= kManagementQp || *wanted >= kMulticastQp) {
    refuse(EINVAL, "qp_num must be from 2 to ", kMask24 - 1);
  } else if (device.resources().qps.add_as(value_of(*wanted), *this)) {
    number = *wanted;
  } else {
    refuse(EADDRINUSE, "qp_num ", *wanted, " is in use");
  }
  join_engine(
      **std::ranges::min_element(device.engines(), {}, [](const auto& each) { return each->qps; }));
}

void Qp::move_to(LockedEngine& target) {
  leave_engine();
  join_engine(target);
}

void Qp::join_engine(LockedEngine& target) {
  target.adopt(*this);
  ++target.qps;
}

void Qp::leave_engine() {
  engine().retire(*this);
  --engine().qps;
}

Qp::~Qp() {
  leave_groups(*this);
  leave_engine();
  device.resources().qps.remove(value_of(number));
}

void Qp::make_queues(Pd* domain, const ibv_qp_cap& cap) {
  const Quota& quota = device.quota();
  roce::QueueShape send_shape;
  if (send_cq != nullptr) {
    quota.check("max_send_wr", cap.max_send_wr, &uroce_limits::qp_wr);
    quota.check("max_send_sge", cap.max_send_sge, &uroce_limits::sge);
    quota.check("max_inline_data", cap.max_inline_data, &uroce_limits::inline_data);
    send_shape = {cap.max_send_wr, std::max(cap.max_send_sge, 1U), cap.max_inline_data};
    const size_t room = roce::SendQueue::slot_size(send_shape) - sizeof(roce::SendRequest);
    max_inline = static_cast<uint16_t>(std::min<size_t>(room, quota.limits().inline_data));
  }
  roce::QueueShape receive_shape;
  if (shares_receives()) {
    receive_shape = {1, srq != nullptr ? srq->queue.max_sges() : quota.limits().sge};
  } else if (receive_cq != nullptr) {
    quota.check("max_recv_wr", cap.max_recv_wr, &uroce_limits::qp_wr);
    quota.check("max_recv_sge", cap.max_recv_sge, &uroce_limits::sge);
    receive_shape = {cap.max_recv_wr, std::max(cap.max_recv_sge, 1U)};
  }
  const size_t send_size = roce::SendQueue::memory_size(send_shape);
  memory_ = QueueMemory(domain, send_size + roce::ReceiveQueue::memory_size(receive_shape));
  sends.reshape(send_shape, memory_.data());
  receives.reshape(receive_shape, memory_.data() + send_size);
}

ibv_qp_cap Qp::capabilities() const {
  const bool own = !shares_receives();
  return {sends.depth(), own ? receives.depth() : 0, sends.max_sges(),
          own ? receives.max_sges() : 0, max_inline};
}

void Qp::announce(ibv_event_type event) const {
  for (QpHandle* handle = handles; handle != nullptr; handle = handle->next) {
    handle->announce({.element = {.qp = &handle->verbs}, .event_type = event});
  }
}

QpHandle::QpHandle(Context& context, const ibv_qp_init_attr_ex& attr,
                   std::optional<QpNumber> wanted)
    : Object(context, Kind::qp) {
  const QpKind& kind = qp_kind(attr.qp_type);
  check_options(attr);
  if (kind.sends) {
    verbs.pd = gives(attr, IBV_QP_INIT_ATTR_PD) ? attr.pd : nullptr;
    domain_ = Use<Object>(&argument<Pd>(context, verbs.pd, "pd"));
    send_cq_ = Use(&argument<Cq>(context, verbs.send_cq = attr.send_cq, "send_cq"));
  } else {
    ibv_xrcd* xrcd = gives(attr, IBV_QP_INIT_ATTR_XRCD) ? attr.xrcd : nullptr;
    domain_ = Use<Object>(&argument<Xrcd>(context, xrcd, "xrcd"));
  }
  if (kind.receives) {
    receive_cq_ = Use(&argument<Cq>(context, verbs.recv_cq = attr.recv_cq, "recv_cq"));
    if (attr.srq != nullptr) srq_ = Use(&argument<Srq>(context, verbs.srq = attr.srq, "srq"));
    if (srq_ && srq_->is_xrc())
      refuse(EINVAL, "srq is an XRC SRQ, which cannot be attached to a QP");
  }
  hold(*new Qp(context, attr, wanted), attr.qp_context);
}

QpHandle::QpHandle(Context& context, const ibv_qp_open_attr& attr) : Object(context, Kind::qp) {
  constexpr uint32_t kNeeded = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
  check_known("comp_mask", attr.comp_mask, kNeeded | IBV_QP_OPEN_ATTR_CONTEXT);
  if ((attr.comp_mask & kNeeded) != kNeeded || attr.qp_type != IBV_QPT_XRC_RECV) {
    refuse(EINVAL, "opening a QP takes qp_num, xrcd, and a qp_type of IBV_QPT_XRC_RECV");
  }
  auto& xrcd = argument<Xrcd>(context, attr.xrcd, "xrcd");
  roce::Qp* qp = attr.qp_num <= kMask24 ? device().resources().qps.find(attr.qp_num) : nullptr;
  if (qp == nullptr || qp->pd != xrcd.domain->serial) {
    refuse(EINVAL, "qp_num ", attr.qp_num, " names no QP of the XRC domain");
  }
  domain_ = Use<Object>(&xrcd);
  hold(static_cast<Qp&>(*qp),
       (attr.comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0 ? attr.qp_context : nullptr);
}

void QpHandle::hold(Qp& qp, void* qp_context) {
  qp_ = &qp;
  next = std::exchange(qp.handles, this);
  verbs.context = context().plain();
  verbs.qp_context = qp_context;
  verbs.handle = verbs.qp_num = value_of(qp.number);
  verbs.state = qp.state;
  verbs.qp_type = qp.type;
}

QpHandle::~QpHandle() {
  QpHandle** link = &qp_->handles;
  while (*link != this) link = &(*link)->next;
  *link = next;
  if (qp_->handles == nullptr) delete qp_;
}

void QpHandle::check_unused() const {
  if (qp_->groups != 0) refuse(EBUSY, "the QP is still attached to a multicast group");
}

void offer_qps(verbs_context& context) {
  context.create_qp_ex = uroce_create_qp_ex;
  context.modify_qp_rate_limit = limit_rate;
  context.open_qp = [](ibv_context* on, ibv_qp_open_attr* attr) {
    return create<QpHandle>(on, *attr);
  };
}

}  // namespace uroce::lib

using namespace uroce::lib;

ibv_qp* uroce_create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) {
  return create_qp(context, *attr, std::nullopt);
}

ibv_qp* uroce_create_qp_numbered(ibv_context* context, ibv_qp_init_attr_ex* attr, uint32_t qp_num) {
  return create_qp(context, *attr, uroce::QpNumber{qp_num});
}

ibv_qp* uroce_create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  ibv_qp_init_attr_ex extended{attr->qp_context, attr->send_cq,       attr->recv_cq,
                               attr->srq,        attr->cap,           attr->qp_type,
                               attr->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
  ibv_qp* qp = uroce_create_qp_ex(pd->context, &extended);
  attr->cap = extended.cap;
  return qp;
}

ibv_qp_ex* uroce_qp_to_qp_ex(ibv_qp* qp) {
  if (ibv_qp_ex* extended = owner_of<QpHandle>(qp).extended()) return extended;
  note_error(EOPNOTSUPP, "the QP was made without IBV_QP_INIT_ATTR_SEND_OPS_FLAGS");
  return nullptr;
}

int uroce_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return errno_of([&] {
    Qp& pair = Qp::of(qp);
    auto owner = pair.device.lock();
    modify(pair.engine(), pair, *attr, attr_mask, pair.device.limits().rd_atomic);
    qp->state = pair.state;
    if (pair.state == IBV_QPS_RESET) return Purge(*qp).run(owner);
    // It may still change engines.
    if (pair.state == IBV_QPS_INIT) return;
    pair.device.resources().qps.note_connected(qp->qp_num, retry_time(pair));
    for (ibv_cq* cq : {qp->send_cq, qp->recv_cq}) {
      if (cq != nullptr) owner_of<Cq>(cq).feed_from(&pair.engine());
    }
  });
}

int uroce_set_qp_engine(ibv_qp* qp, unsigned int engine) {
  return control(qp->context, [&](Device& device) {
    if (engine >= device.engines().size())
      uroce::refuse(EINVAL, "the device has no engine ", engine);
    if (Qp::of(qp).state > IBV_QPS_INIT)
      uroce::refuse(EBUSY, "a QP changes engines only in RESET or INIT");
    Qp::of(qp).move_to(*device.engines()[engine]);
  });
}

int uroce_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  return control(qp->context, [&](Device&) {
    const Qp& pair = Qp::of(qp);
    *attr = query(pair);
    attr->cap = pair.capabilities();
    qp->state = attr->qp_state;
    if (init_attr == nullptr) return;
    *init_attr = {qp->qp_context,
                  qp->send_cq,
                  qp->recv_cq,
                  qp->srq,
                  attr->cap,
                  qp->qp_type,
                  static_cast<int>((pair.implied_send_flags & IBV_SEND_SIGNALED) != 0)};
  });
}

int uroce_destroy_qp(ibv_qp* qp) {
  return errno_of([&] {
    auto& handle = owner_of<QpHandle>(qp);
    auto owner = handle.device().lock();
    wait_for_acknowledgements(handle, owner);
    const Purge purge(*qp);
    delete &handle;
    purge.run(owner);
  });
}
