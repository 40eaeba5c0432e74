#include "lib/verbs/srq.h"

#include <uroce/verbs.h>

#include "lib/verbs/operations.h"

namespace uroce::lib {
namespace {

Pd& pd_of(Context& context, const ibv_srq_init_attr_ex& attr) {
  return argument<Pd>(context, (attr.comp_mask & IBV_SRQ_INIT_ATTR_PD) != 0 ? attr.pd : nullptr,
                      "pd");
}

int get_number(ibv_srq* verbs, uint32_t* number) {
  const Srq& srq = owner_of<Srq>(verbs);
  if (!srq.is_xrc()) return report_error(EOPNOTSUPP, "only an XRC SRQ has a number");
  *number = srq.number;
  return 0;
}

}  // namespace

Srq::Srq(Context& context, const ibv_srq_init_attr_ex& attr)
    : Object(context, Kind::srq),
      post_lock(pd_of(context, attr).needs_locks()),
      pd_(&pd_of(context, attr)) {
  constexpr uint32_t kForXrc = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
  check_known("comp_mask", attr.comp_mask, IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | kForXrc);
  const auto type = (attr.comp_mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 ? attr.srq_type : IBV_SRQT_BASIC;
  if (type != IBV_SRQT_BASIC && type != IBV_SRQT_XRC) {
    refuse(EOPNOTSUPP, "srq_type must be IBV_SRQT_BASIC or IBV_SRQT_XRC");
  }
  device().quota().check("max_sge", attr.attr.max_sge, &uroce_limits::sge);
  set_shape(attr.attr.max_wr, std::max(attr.attr.max_sge, 1U));
  pd = pd_->serial();
  if (device().engines().size() > 1) engines_lock.enable();
  verbs.context = context.plain();
  verbs.srq_context = attr.srq_context;
  verbs.pd = attr.pd;
  if (type != IBV_SRQT_XRC) return;

  if ((attr.comp_mask & kForXrc) != kForXrc) refuse(EINVAL, "an XRC SRQ needs xrcd and cq");
  xrcd_ = Use(&argument<Xrcd>(context, attr.xrcd, "xrcd"));
  cq_ = Use(&argument<Cq>(context, attr.cq, "cq"));
  cq = cq_.get();
  for (const auto& engine : device().engines()) cq_->feed_from(engine.get());
  xrc_domain = xrcd_->domain->serial;
  serial = device().resources().next_serial();
  number = device().resources().xrc_srqs.add(*this);
}

Srq::~Srq() {
  if (is_xrc()) device().resources().xrc_srqs.remove(number);
}

void Srq::set_shape(uint32_t depth, uint32_t sges) {
  if (depth == 0) refuse(EINVAL, "max_wr must be 1 or more");
  device().quota().check("max_wr", depth, &uroce_limits::srq_wr);
  if (depth < queue.size())
    refuse(EINVAL, "max_wr is ", depth, ", but the SRQ holds ", queue.size());
  const roce::QueueShape shape{depth, sges};
  QueueMemory memory(pd_.get(), roce::ReceiveQueue::memory_size(shape));
  queue.reshape(shape, memory.data());
  memory_ = std::move(memory);
}

void Srq::modify(const ibv_srq_attr& attr, int mask) {
  if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0) refuse(EINVAL, "the mask has unknown bits");
  const uint32_t depth = (mask & IBV_SRQ_MAX_WR) != 0 ? attr.max_wr : queue.depth();
  const uint32_t new_limit = (mask & IBV_SRQ_LIMIT) != 0 ? attr.srq_limit : limit;
  if (new_limit > depth) refuse(EINVAL, "srq_limit is ", new_limit, ", over max_wr of ", depth);
  if ((mask & IBV_SRQ_MAX_WR) != 0) set_shape(depth, queue.max_sges());
  limit = new_limit;
}

void offer_srqs(verbs_context& context) {
  context.create_srq_ex = uroce_create_srq_ex;
  context.get_srq_num = get_number;
}

}  // namespace uroce::lib

using namespace uroce::lib;

ibv_srq* uroce_create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) {
  ibv_srq* srq = create<Srq>(context, *attr);
  if (srq != nullptr) attr->attr.max_sge = owner_of<Srq>(srq).queue.max_sges();
  return srq;
}

ibv_srq* uroce_create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) {
  ibv_srq_init_attr_ex extended{.srq_context = attr->srq_context,
                                .attr = attr->attr,
                                .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                                .pd = pd};
  ibv_srq* srq = uroce_create_srq_ex(pd->context, &extended);
  attr->attr = extended.attr;
  return srq;
}

int uroce_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int attr_mask) {
  Srq& shared = owner_of<Srq>(srq);
  const std::lock_guard guard(shared.post_lock);
  return control(srq->context, [&](Device&) { shared.modify(*attr, attr_mask); });
}

int uroce_query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
  const Srq& shared = owner_of<Srq>(srq);
  return control(srq->context, [&](Device&) {
    *attr = {shared.queue.depth(), shared.queue.max_sges(), shared.limit};
  });
}

int uroce_destroy_srq(ibv_srq* srq) { return destroy(owner_of<Srq>(srq)); }
