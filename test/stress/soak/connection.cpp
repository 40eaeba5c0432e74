#include "test/stress/soak/connection.h"

#include "roce/base/bytes.h"

namespace uroce::soak {
namespace {

constexpr int kConsumerReject = 28;

}  // namespace

void set_timeouts(rdma_cm_id* id) {
  constexpr uint8_t kQuarterSecond = 16;
  for (const int option :
       {int{RDMA_OPTION_ID_ACK_TIMEOUT}, int{UROCE_CM_OPTION_RESPONSE_TIMEOUT}}) {
    must(uroce_cm_set_option(id, RDMA_OPTION_ID, option, &kQuarterSecond, 1));
  }
}

Connection::Connection(Home& home, Member peer, const sockaddr_in& address, uint64_t seed,
                       Plan plan)
    : home_(home), peer_(peer), is_active_(true), seed_(seed), plan_(plan), life_(home.board.life) {
  constexpr int kLongerThanAnyPause = 600'000;
  must(uroce_cm_create_id(home.channel, &id_, this, RDMA_PS_TCP));
  set_timeouts(id_);
  must(uroce_cm_resolve_addr(id_, nullptr, reinterpret_cast<const sockaddr*>(&address),
                             kLongerThanAnyPause));
}

Connection::Connection(Home& home, rdma_cm_id* id, const Terms& request)
    : home_(home),
      peer_(request.sender),
      is_active_(false),
      seed_(request.seed),
      plan_(request.plan),
      life_(request.life),
      peer_memory_(request.memory),
      id_(id) {
  id->context = this;
  is_over_ = plan_ == Plan::reject;
  is_over_ ? check_answer(uroce_cm_reject(id, nullptr, 0)) : offer();
}

// The member counts the device's objects in the end, which shows a failure here.
Connection::~Connection() {
  if (id_->qp != nullptr) uroce_cm_destroy_qp(id_);
  uroce_cm_destroy_id(id_);
  if (cq_ != nullptr) uroce_destroy_cq(cq_);
  if (mr_ != nullptr) uroce_dereg_mr(mr_);
  if (landing_) home_.spare.push_back(std::move(landing_));
}

void Connection::offer() {
  if (home_.spare.empty()) home_.spare.push_back(std::make_unique<Landing>());
  landing_ = std::move(home_.spare.back());
  home_.spare.pop_back();
  mr_ = must(
      uroce_reg_mr(home_.pd, landing_.get(), sizeof(Landing),
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC));
  cq_ = must(uroce_create_cq(id_->verbs, 2 * kDepth, nullptr, nullptr, 0));
  ibv_qp_init_attr attr{
      .send_cq = cq_, .recv_cq = cq_, .cap = {kDepth, kDepth, 1, 1}, .qp_type = IBV_QPT_RC};
  must(uroce_cm_create_qp(id_, home_.pd, &attr));
  const uint64_t side = is_active_ ? 1 : 0;
  traffic_.emplace(Traffic::Parts{home_.board, id_->qp, *home_.table, *mr_}, seed_ ^ side,
                   seed_ ^ side ^ 1);

  const Memory memory{reinterpret_cast<uintptr_t>(home_.table->addr),
                      reinterpret_cast<uintptr_t>(mr_->addr), home_.table->rkey, mr_->rkey};
  const Terms terms{seed_, memory, home_.life, home_.member, plan_};
  const rdma_conn_param param{.private_data = &terms,
                              .private_data_len = sizeof terms,
                              .responder_resources = kDepth / 2,
                              .initiator_depth = kDepth / 2,
                              .retry_count = 7,
                              .rnr_retry_count = 7};
  is_active_ ? must(uroce_cm_connect(id_, &param)) : check_answer(uroce_cm_accept(id_, &param));
}

// The caller may have given up already, and then an event follows that says so.
void Connection::check_answer(int result) const {
  if (errno != EINVAL || !has_victim()) must(result);
}

void Connection::take(const rdma_cm_event& event) {
  still_since_.reset();
  switch (event.event) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return must(uroce_cm_resolve_route(id_, 0));
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return offer();
    case RDMA_CM_EVENT_ESTABLISHED:
      if (std::exchange(is_established_, true)) refuse(EIO, describe(), " was established twice");
      if (is_active_) {
        const auto reply = load<Terms>(static_cast<const uint8_t*>(event.param.conn.private_data));
        peer_memory_ = reply.memory;
        life_ = reply.life;
      }
      return;
    case RDMA_CM_EVENT_DISCONNECTED:
      if (std::exchange(is_disconnected_, true)) refuse(EIO, describe(), " ended twice");
      return hang_up();
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return;
    default:
      return fail_handshake(event);
  }
}

// A new victim may be called before it listens, or call a host that has just given it up.
void Connection::fail_handshake(const rdma_cm_event& event) {
  const bool is_planned = plan_ == Plan::reject && event.event == RDMA_CM_EVENT_REJECTED &&
                          event.status == kConsumerReject;
  if (is_established_ || (!is_planned && !has_victim())) {
    refuse(EIO, describe(), " had ", uroce_cm_event_str(event.event), ": ",
           uroce_cm_status_str(&event));
  }
  ++(is_planned ? home_.board.rejected : home_.board.unanswered);
  is_over_ = true;
}

void Connection::step(Duration now) {
  if (is_over_) return;
  if ((is_established_ && traffic_->reap()) || !still_since_) still_since_ = now;
  if (now - *still_since_ > kWatchdog) refuse(ETIMEDOUT, describe(), " stands still");
  if (!is_established_) {
    // An MRA makes the connection manager wait for over a minute.
    is_over_ = is_bereaved() && now - *still_since_ > kWatchdog / 6;
    home_.board.unanswered += is_over_ ? 1 : 0;
    return;
  }
  if (!has_hung_up_) drive();
  const bool waits_for_peer = !is_disconnected_ && (is_active_ || plan_ != Plan::destroy);
  if (has_hung_up_ && traffic_->is_drained() && !waits_for_peer) conclude();
}

void Connection::drive() {
  constexpr uint32_t kMostRequests = 150;
  const uint64_t drawn = Random(seed_ + (is_active_ ? 2 : 3)).below(kMostRequests);
  const bool goes_on = plan_ == Plan::last_to_the_end && home_.board.phase == Phase::running;
  traffic_->post(peer_memory_, goes_on ? UINT64_MAX : drawn);

  const bool cuts = plan_ == (is_active_ ? Plan::disconnect : Plan::destroy);
  // With nothing outstanding, no timer would tell of the peer's death.
  const bool gives_up = traffic_->error() != nullptr || (is_bereaved() && !traffic_->is_sending());
  if ((cuts && traffic_->posted() > drawn / 2) || gives_up || (is_active_ && is_whole())) hang_up();
}

void Connection::hang_up() {
  if (std::exchange(has_hung_up_, true)) return;
  if (is_active_ || plan_ != Plan::destroy) return must(uroce_cm_disconnect(id_));
  ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
  must(uroce_modify_qp(id_->qp, &attr, IBV_QP_STATE));
}

// The passive end's last message has arrived if the peer disconnects, though its ACK may be lost.
bool Connection::is_whole() const {
  return traffic_->has_sent_last() && traffic_->has_heard_last() && !traffic_->is_sending() &&
         traffic_->error() == nullptr;
}

void Connection::conclude() {
  if (traffic_->reap()) refuse(EIO, describe(), " has a completion too many");
  if (is_whole()) {
    ++home_.board.finished;
  } else if (is_bereaved()) {
    ++home_.board.bereaved;
  } else if (plan_ == Plan::disconnect || plan_ == Plan::destroy) {
    ++home_.board.cut;
  } else {
    refuse(EIO, describe(), " broke: ", traffic_->error() != nullptr ? traffic_->error() : "early");
  }
  is_over_ = true;
}

std::string Connection::describe() const {
  return text("the connection ", is_active_ ? "to " : "from ", peer_, " (plan ", plan_,
              is_established_ ? ", established" : "", has_hung_up_ ? ", hung up" : "",
              traffic_ && traffic_->is_sending() ? ", sending" : "", ")");
}

}  // namespace uroce::soak
