#include "lib/verbs/cq.h"

#include <uroce/verbs.h>

#include "lib/device/event_wait.h"
#include "lib/verbs/operations.h"

namespace uroce::lib {
namespace {

uint32_t flags_of(const ibv_cq_init_attr_ex& attr) {
  return (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr.flags : 0;
}

Pd* parent_of(Context& context, const ibv_cq_init_attr_ex& attr) {
  if ((attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) == 0) return nullptr;
  Pd& parent = argument<Pd>(context, attr.parent_domain, "parent_domain");
  if (!parent.is_parent())
    refuse(EINVAL, "parent_domain is a plain PD: make it with ibv_alloc_parent_domain()");
  return &parent;
}

bool is_shared(Context& context, const ibv_cq_init_attr_ex& attr) {
  if ((flags_of(attr) & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0) return false;
  const Pd* parent = parent_of(context, attr);
  return parent != nullptr ? parent->needs_locks() : context.device().needs_locks();
}

[[gnu::flatten]] int poll_cq(ibv_cq* verbs, int wanted, ibv_wc* entries) {
  if (wanted < 0) return -note_error(EINVAL, "num_entries is negative");
  Cq& cq = owner_of<Cq>(verbs);
  if (cq.available() == 0) return 0;
  cq.poll_lock.lock();
  const uint32_t count = cq.take({entries, static_cast<size_t>(wanted)});
  cq.poll_lock.unlock();
  if (cq.progress() != nullptr && count == 1 && entries->opcode == IBV_WC_RDMA_WRITE &&
      cq.size() == 0) {
    cq.progress()->after_write_completion();
  }
  return static_cast<int>(count);
}

// Under the engine's lock, so that an entry either comes before the arming or fires it.
int arm(ibv_cq* verbs, int solicited_only) {
  return control(verbs->context, [&](Device&) {
    Cq& cq = owner_of<Cq>(verbs);
    cq.arming = std::max(cq.arming, solicited_only != 0 ? Cq::Arming::solicited : Cq::Arming::next);
    if (cq.progress() != nullptr) cq.progress()->take_over();
  });
}

}  // namespace

Cq::Cq(Context& context, const ibv_cq_init_attr_ex& attr)
    : Object(context, Kind::cq),
      poll_lock(is_shared(context, attr)),
      device_(context.device()),
      parent_(parent_of(context, attr)),
      channel_(attr.channel == nullptr ? nullptr
                                       : &argument<Channel>(context, attr.channel, "channel")) {
  check_known("comp_mask", attr.comp_mask, IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD);
  check_known("flags", flags_of(attr),
              IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
  check_known("wc_flags", attr.wc_flags,
              IBV_CREATE_CQ_SUP_WC_FLAGS & ~(IBV_WC_EX_WITH_FLOW_TAG | IBV_WC_EX_WITH_TM_INFO));
  if (attr.comp_vector >= static_cast<uint32_t>(context.plain()->num_comp_vectors)) {
    refuse(EINVAL, "comp_vector must be below ", context.plain()->num_comp_vectors);
  }
  set_capacity(attr.cqe);
  ignores_overrun = (flags_of(attr) & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0;
  verbs.context = context.plain();
  verbs.channel = attr.channel;
  verbs.cq_context = attr.cq_context;
  offer_extended_polling(verbs);
  if (channel_) ++channel_->verbs.refcnt;
}

Cq::~Cq() {
  for (const auto& engine : device_.engines()) engine->completions().forget(*this);
  if (!channel_) return;
  --channel_->verbs.refcnt;
  if (times_fired != 0) channel_->fired.erase(channel_->fired.iterator_to(*this));
  for (; times_fired != 0; --times_fired) channel_->signal.lower();
}

void Cq::set_capacity(uint64_t entries) {
  if (entries == 0) refuse(EINVAL, "cqe must be 1 or more");
  device_.quota().check("cqe", entries, &uroce_limits::cqe);
  if (entries < entries_in_use()) {
    refuse(EINVAL, "cqe is ", entries, ", but the CQ holds ", entries_in_use());
  }
  // Hardware rounds up too, and programs lean on the slack.
  const auto capacity =
      std::min(std::bit_ceil(static_cast<uint32_t>(entries)), device_.limits().cqe);
  QueueMemory memory(parent_.get(), memory_size(capacity));
  reshape(capacity, memory.data());
  memory_ = std::move(memory);
  verbs.cqe = static_cast<int>(capacity);
}

void Cq::feed_from(LockedEngine* engine) {
  if (feeder_ != nullptr && feeder_ != engine) engines_lock.enable();
  feeder_ = engines_lock.enabled() ? nullptr : engine;
}

void Cq::fire() {
  if (!channel_) return;
  if (times_fired++ == 0) channel_->fired.push_back(*this);
  channel_->signal.raise();
}

Channel::Channel(Context& context) : Object(context, Kind::channel) {
  verbs = {context.plain(), signal.fd()};
}

Cq* Channel::take() {
  if (fired.empty()) return nullptr;
  Cq& cq = fired.front();
  fired.pop_front();
  if (--cq.times_fired != 0) fired.push_back(cq);
  signal.lower();
  cq.note_event_taken();
  return &cq;
}

void offer_cqs(verbs_context& context) {
  context.context.ops.poll_cq = poll_cq;
  context.context.ops.req_notify_cq = arm;
  context.create_cq_ex = [](ibv_context* on, ibv_cq_init_attr_ex* attr) {
    return create<Cq>(on, *attr);
  };
}

}  // namespace uroce::lib

using namespace uroce::lib;

ibv_comp_channel* uroce_create_comp_channel(ibv_context* context) {
  return create<Channel>(context);
}

int uroce_destroy_comp_channel(ibv_comp_channel* channel) {
  return destroy(owner_of<Channel>(channel));
}

ibv_cq* uroce_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                        int comp_vector) {
  const ibv_cq_init_attr_ex attr{static_cast<uint32_t>(std::max(cqe, 0)), cq_context, channel,
                                 static_cast<uint32_t>(comp_vector)};
  return ibv_cq_ex_to_cq(create<Cq>(context, attr));
}

int uroce_resize_cq(ibv_cq* cq, int cqe) {
  Cq& queue = owner_of<Cq>(cq);
  const std::lock_guard guard(queue.poll_lock);
  return control(cq->context, [&](Device& device) {
    // Hardware would have sent what is posted by now, and its completions count.
    for (const auto& engine : device.engines()) engine->transmit(device.now());
    queue.set_capacity(std::max(cqe, 0));
  });
}

int uroce_destroy_cq(ibv_cq* cq) { return destroy(owner_of<Cq>(cq)); }

int uroce_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  auto& source = owner_of<Channel>(channel);
  Cq* fired = nullptr;
  const int error = wait_for_event(source.device(), source.signal,
                                   [&] { return (fired = source.take()) != nullptr; });
  if (fired == nullptr) {
    errno = error;
    return -1;
  }
  *cq = fired->plain();
  *cq_context = fired->verbs.cq_context;
  return 0;
}

void uroce_ack_cq_events(ibv_cq* cq, unsigned int nevents) {
  owner_of<Cq>(cq).acknowledge_events(nevents);
}
