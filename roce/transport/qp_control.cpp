#include "roce/transport/qp_control.h"

#include "roce/base/error.h"
#include "roce/recovery/recovery.h"
#include "roce/resource/qp_state.h"
#include "roce/transport/failure.h"
#include "roce/transport/migration.h"
#include "roce/transport/requester.h"

namespace uroce::roce {
namespace {

constexpr uint32_t kLargestTimer = 31;
constexpr uint32_t kMostRetries = 7;

uint8_t at_most(uint32_t value, uint32_t limit, std::string_view field) {
  if (value > limit) refuse(EINVAL, field, " is ", value, ", over the limit of ", limit);
  return static_cast<uint8_t>(value);
}

/// One call of ibv_modify_qp: the constructor checks and prepares it, and apply() cannot fail.
class Change {
 public:
  Change(Context& context, Qp& qp, const ibv_qp_attr& attr, int mask, uint32_t max_rd_atomic)
      : context_(context),
        qp_(qp),
        attr_(attr),
        mask_(mask),
        from_(qp.state),
        to_(has(IBV_QP_STATE) ? attr.qp_state : from_),
        attributes_(qp.attributes) {
    check_state();
    read_identity();
    read_reliability(max_rd_atomic);
    read_paths();
    read_migration();
    prepare_responses();
    const bool has_rate = (has(IBV_QP_RATE_LIMIT) && attr.rate_limit != 0) ||
                          (vector_ && vector_->kilobits_per_second() != 0);
    if ((alternate_ || has_rate || qp.type == IBV_QPT_XRC_RECV) && qp.make_rare() == nullptr) {
      throw std::bad_alloc();
    }
  }

  void apply() noexcept {
    if (to_ == IBV_QPS_RESET) return reset();
    if (to_ == IBV_QPS_ERR) {
      if (from_ != IBV_QPS_ERR) enter_error(context_, qp_, Cause::asked);
      return;
    }
    qp_.attributes = attributes_;
    qp_.apply_attributes(context_.resources().pkeys);
    if (vector_) {
      qp_.set_path(*vector_, address_at(context_.status(), vector_->source_index));
      recovery::attach(context_, qp_);
    }
    if (has(IBV_QP_RATE_LIMIT) && qp_.rare) {
      qp_.rare->rate_limit = attr_.rate_limit;
      qp_.apply_rate();
    }
    if (alternate_) qp_.rare->alternate = std::move(alternate_);
    if (responses_) adopt_responses();
    if (has(IBV_QP_RQ_PSN)) qp_.responder.expected = Psn(attr_.rq_psn);
    if (has(IBV_QP_SQ_PSN)) {
      RequesterState& requester = qp_.requester;
      const Psn first(attr_.sq_psn);
      requester.unacknowledged = requester.next_psn = first;
      requester.end_psn = requester.ack_request_end = first;
      recovery::on_first_psn(context_, qp_);
    }
    qp_.state = to_;
    qp_.cause = Cause::none;
    if (migrates_) migrate(context_, qp_);
    // The search for the next hop starts now, so that the first ACK need not wait for it.
    if (vector_ && qp_.is_reliable()) context_.resolve(qp_);
    if (to_ == IBV_QPS_RTS) qp_.requester.waiting_for = Wait::nothing;
    // What it was parked or asleep for may have changed.
    if (qp_.turn_hook.is_linked() || !qp_.sends.empty() || qp_.responder.has_responses_to_send()) {
      qp_.turn_hook.unlink();
      context_.scheduler().give_turn(qp_);
    }
    notify_if_drained(context_, qp_);
  }

 private:
  [[nodiscard]] bool has(int attribute) const { return (mask_ & attribute) != 0; }

  void check_state() const {
    if (has(IBV_QP_CUR_STATE) && attr_.cur_qp_state != from_) {
      refuse(EINVAL, "cur_qp_state is ", name_of(attr_.cur_qp_state), ", but the QP is in ",
             name_of(from_));
    }
    check_transition(qp_.type, from_, to_, mask_);
    if (to_ == IBV_QPS_SQD && qp_.is_draining()) {
      refuse(EBUSY, "the send queue is still draining: wait for IBV_EVENT_SQ_DRAINED");
    }
  }

  void read_identity() {
    if (has(IBV_QP_PORT) && attr_.port_num != kPortNumber) refuse(EINVAL, "port_num must be 1");
    if (has(IBV_QP_PKEY_INDEX)) {
      attributes_.pkey_index = at_most(attr_.pkey_index, Resources::kPkeyCount - 1, "pkey_index");
    }
    if (has(IBV_QP_QKEY)) attributes_.qkey = attr_.qkey;
    if (has(IBV_QP_ACCESS_FLAGS)) attributes_.access = attr_.qp_access_flags;
    if (has(IBV_QP_DEST_QPN)) {
      at_most(attr_.dest_qp_num, kMask24, "dest_qp_num");
      attributes_.peer = QpNumber{attr_.dest_qp_num};
    }
    if (from_ != to_) {
      attributes_.notify_drained =
          has(IBV_QP_EN_SQD_ASYNC_NOTIFY) && attr_.en_sqd_async_notify != 0;
    }
  }

  void read_reliability(uint32_t max_rd_atomic) {
    struct Field {
      int bit;
      const char* name;
      uint8_t ibv_qp_attr::* given;
      uint8_t QpAttributes::* kept;
      uint32_t limit;
    };
    const auto fields = std::to_array<Field>({
        {IBV_QP_TIMEOUT, "timeout", &ibv_qp_attr::timeout, &QpAttributes::timeout, kLargestTimer},
        {IBV_QP_RETRY_CNT, "retry_cnt", &ibv_qp_attr::retry_cnt, &QpAttributes::retry_count,
         kMostRetries},
        {IBV_QP_RNR_RETRY, "rnr_retry", &ibv_qp_attr::rnr_retry, &QpAttributes::rnr_retry,
         kMostRetries},
        {IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", &ibv_qp_attr::min_rnr_timer,
         &QpAttributes::min_rnr_timer, kLargestTimer},
        {IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", &ibv_qp_attr::max_rd_atomic,
         &QpAttributes::max_reads_out, max_rd_atomic},
        {IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", &ibv_qp_attr::max_dest_rd_atomic,
         &QpAttributes::max_reads_in, max_rd_atomic},
    });
    for (const Field& field : fields) {
      if (has(field.bit))
        attributes_.*field.kept = at_most(attr_.*field.given, field.limit, field.name);
    }
  }

  [[nodiscard]] AddressVector unicast_vector(const ibv_ah_attr& attr) const {
    const AddressVector vector = AddressVector::from_verbs(attr, context_.status());
    if (vector.destination.is_multicast()) refuse(EINVAL, "only UD can send to a multicast dgid");
    return vector;
  }

  void read_paths() {
    if (has(IBV_QP_PATH_MTU)) {
      const ibv_mtu active = active_mtu(context_.status());
      if (attr_.path_mtu < IBV_MTU_256 || attr_.path_mtu > IBV_MTU_4096) {
        refuse(EINVAL, "path_mtu ", attr_.path_mtu, " is not a value of enum ibv_mtu");
      }
      if (attr_.path_mtu > active) {
        refuse(EINVAL, "path_mtu ", bytes_of(attr_.path_mtu), " needs a link MTU of ",
               bytes_of(attr_.path_mtu) + wire::kMtuOverhead, ", and the link's is ",
               context_.status().mtu, ": raise that, or use path MTU ", bytes_of(active));
      }
      attributes_.path_mtu = bytes_of(attr_.path_mtu);
    }
    if (has(IBV_QP_AV)) vector_ = unicast_vector(attr_.ah_attr);
    if (has(IBV_QP_ALT_PATH)) {
      if (attr_.alt_port_num != kPortNumber) refuse(EINVAL, "alt_port_num must be 1");
      const AddressVector vector = unicast_vector(attr_.alt_ah_attr);
      alternate_ = std::make_unique<AlternatePath>(
          AlternatePath{vector, address_at(context_.status(), vector.source_index),
                        at_most(attr_.alt_pkey_index, Resources::kPkeyCount - 1, "alt_pkey_index"),
                        at_most(attr_.alt_timeout, kLargestTimer, "alt_timeout")});
    }
  }

  void read_migration() {
    if (!has(IBV_QP_PATH_MIG_STATE)) return;
    const uint8_t wanted = at_most(attr_.path_mig_state, IBV_MIG_ARMED, "path_mig_state");
    if (wanted != IBV_MIG_MIGRATED && !alternate_ && qp_.alternate() == nullptr) {
      refuse(EINVAL, "path_mig_state needs an alternate path: set IBV_QP_ALT_PATH");
    }
    migrates_ = wanted == IBV_MIG_MIGRATED && attributes_.migration == IBV_MIG_ARMED;
    attributes_.migration = wanted;
  }

  // Soft-RoCE rounds its depth up to a power of two, and so may send more than was agreed. The ring
  // never shrinks, as the peer may yet ask for what it holds.
  void prepare_responses() {
    if (!has(IBV_QP_MAX_DEST_RD_ATOMIC) || qp_.type == IBV_QPT_XRC_SEND) return;
    if (attributes_.max_reads_in <= qp_.responder.response_slots) return;
    // NOLINTNEXTLINE(*-avoid-c-arrays)
    responses_ = std::make_unique<Response[]>(std::bit_ceil(attributes_.max_reads_in));
  }

  void adopt_responses() {
    ResponderState& responder = qp_.responder;
    const uint8_t slots = std::bit_ceil(attributes_.max_reads_in);
    for (uint32_t age = 1; age <= responder.response_slots; ++age) {
      const uint32_t index = responder.end_response - age;
      responses_[index & (slots - 1U)] = responder.response(index);
    }
    responder.responses = std::move(responses_);
    responder.response_slots = slots;
  }

  void reset() {
    qp_.state = IBV_QPS_RESET;
    context_.scheduler().remove(qp_);
    context_.timers().cancel(qp_);
    recovery::detach(context_, qp_);
    qp_.recovery = {};
    qp_.sends.clear();
    qp_.receives.clear();
    qp_.cause = Cause::none;
    qp_.overran = false;
    qp_.attributes = {};
    qp_.requester = {.next = qp_.sends.head(), .begun = qp_.sends.head()};
    qp_.responder = {};
    qp_.prediction = {};
    qp_.is_paced = false;
    qp_.path = {};
    if (qp_.rare) *qp_.rare = {.events = qp_.rare->events};
  }

  Context& context_;
  Qp& qp_;
  const ibv_qp_attr& attr_;
  int mask_;
  ibv_qp_state from_;
  ibv_qp_state to_;
  QpAttributes attributes_;
  std::optional<AddressVector> vector_;
  std::unique_ptr<AlternatePath> alternate_;
  std::unique_ptr<Response[]> responses_;  // NOLINT(*-avoid-c-arrays)
  bool migrates_ = false;
};

}  // namespace

void modify(Context& context, Qp& qp, const ibv_qp_attr& attr, int mask, uint32_t max_rd_atomic) {
  Change(context, qp, attr, mask, max_rd_atomic).apply();
  context.publish_completions();
}

ibv_qp_attr query(const Qp& qp) {
  const QpAttributes& attributes = qp.attributes;
  const bool is_datagram = qp.type == IBV_QPT_UD;
  const AlternatePath alternate = qp.alternate() != nullptr ? *qp.alternate() : AlternatePath{};
  return {
      .qp_state = qp.state,
      .cur_qp_state = qp.state,
      .path_mtu = static_cast<ibv_mtu>(IBV_MTU_256 + std::countr_zero(attributes.path_mtu / 256U)),
      .path_mig_state = static_cast<ibv_mig_state>(attributes.migration),
      .qkey = attributes.qkey,
      .rq_psn = qp.responder.expected.value(),
      .sq_psn = qp.requester.end_psn.value(),
      .dest_qp_num = is_datagram ? 0 : value_of(attributes.peer),
      .qp_access_flags = attributes.access,
      .ah_attr = is_datagram ? ibv_ah_attr{} : qp.path.vector().to_verbs(),
      .alt_ah_attr = alternate.vector.to_verbs(),
      .pkey_index = attributes.pkey_index,
      .alt_pkey_index = alternate.pkey_index,
      .en_sqd_async_notify = static_cast<uint8_t>(attributes.notify_drained),
      .sq_draining = static_cast<uint8_t>(qp.is_draining()),
      .max_rd_atomic = attributes.max_reads_out,
      .max_dest_rd_atomic = attributes.max_reads_in,
      .min_rnr_timer = attributes.min_rnr_timer,
      .port_num = kPortNumber,
      .timeout = attributes.timeout,
      .retry_cnt = attributes.retry_count,
      .rnr_retry = attributes.rnr_retry,
      .alt_port_num = qp.alternate() != nullptr ? kPortNumber : uint8_t{0},
      .alt_timeout = alternate.timeout,
      .rate_limit = qp.rate_limit()};
}

}  // namespace uroce::roce
