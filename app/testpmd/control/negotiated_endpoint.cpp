#include "app/testpmd/control/negotiated_endpoint.h"

#include "app/testpmd/base/console.h"
#include "roce/base/random.h"

namespace uroce::testpmd {

NegotiatedEndpoint::NegotiatedEndpoint(const Device& device, const Settings& settings, Role role)
    : Endpoint(device, settings, role), channel_(std::in_place, device, settings.timeout) {
  if (settings.mode == Mode::kConnectionManager) handshake_.emplace(device, settings);
}

void NegotiatedEndpoint::join(NegotiatedEndpoint& target) {
  const IpAddress& peer = *settings_.peer;
  for (const ibv_gid_entry& entry : target.device_.gids()) {
    if (address_of(entry.gid) != peer) continue;
    ibv_ah_attr back = target.device_.path_to(address_of(device_.source_for(peer).gid));
    back.grh.sgid_index = entry.gid_index;
    channel_->connect(
        {.dest_qp_num = target.channel_->qp_number(), .ah_attr = device_.path_to(peer)});
    return target.channel_->connect({.dest_qp_num = channel_->qp_number(), .ah_attr = back});
  }
  refuse(EHOSTUNREACH, "cannot reach the peer ", peer, ": both ends of the link are in this ",
         "process, and port 1 does not have that address");
}

bool NegotiatedEndpoint::prints_progress() const {
  return !settings_.prompt.wanted() && (role_ == Role::kInitiator || handshake_);
}

void NegotiatedEndpoint::advance(Instant now) {
  if (state_ == State::kConnecting) {
    if (handshake_ && !handshake_->advance(*channel_, now)) return;
    if (role_ == Role::kTarget && prints_progress())
      note(text("connected to ", to_string(address_of(channel_->path().grh.dgid))));
    return await_next_run(now);
  }
  if (state_ == State::kPreparing && run_->fault_in()) announce_run();
  if (state_ == State::kRunning) {
    observe_run(now, prints_progress());
    if (run_->source_is_done())
      channel_->send({.kind = Message::Kind::kFinish, .tally = run_->finish_sending(now)});
  }
  if (const std::optional<Message> message = channel_->receive(now);
      message && !handle(*message, now)) {
    refuse(EPROTO, "the peer sent a control message out of turn");
  }
  if (!running() || !run_->complete()) return;
  if (end_run(now).messages == 0 && role_ == Role::kInitiator && !outcome_.interrupted) {
    refuse(ENODATA, "the run ended before its first message: raise --duration or --rate");
  }
  await_next_run(now);
}

void NegotiatedEndpoint::await_next_run(Instant now) {
  state_ = State::kIdle;
  run_.reset();
  if (role_ == Role::kTarget) return;
  if (outcome_.interrupted || outcome_.runs.size() == settings_.plans.size())
    return disconnect(now);
  prepare_run(settings_.plans[outcome_.runs.size()]);
}

void NegotiatedEndpoint::prepare_run(const Plan& plan) {
  Random random(plan.seed + 2 * outcome_.runs.size() + static_cast<unsigned>(role_));
  create_run(plan, {.psn = random.below(kMask24 + 1)});
  state_ = State::kPreparing;
}

void NegotiatedEndpoint::announce_run() {
  state_ = State::kPrepared;
  if (role_ == Role::kInitiator)
    return channel_->send({Message::Kind::kOffer, run_->plan(), run_->qp_set().ids()});
  connect_run(channel_->path(), offered_ids_);
  channel_->send({.kind = Message::Kind::kReady, .ids = run_->qp_set().ids()});
  if (!run_->plan().bidirectional) start_run();
}

void NegotiatedEndpoint::start_run() {
  // The last control message leaves before the impairment begins.
  uroce_poll(device_.context());
  run_->start();
  state_ = State::kRunning;
}

bool NegotiatedEndpoint::handle(const Message& message, Instant now) {
  using enum Message::Kind;
  const bool is_target = role_ == Role::kTarget;
  if (message.kind == kOffer && is_target && state_ == State::kIdle) {
    offered_ids_ = message.ids;
    prepare_run(message.plan);
  } else if (message.kind == kReady && !is_target && state_ == State::kPrepared) {
    connect_run(channel_->path(), message.ids);
    if (run_->plan().bidirectional) channel_->send({kStart});
    start_run();
  } else if (message.kind == kStart && is_target && state_ == State::kPrepared) {
    start_run();
  } else if (message.kind == kFinish && running()) {
    channel_->send({.kind = kResult, .tally = run_->finish_receiving(message.tally)});
  } else if (message.kind == kResult && running()) {
    run_->confirm(message.tally);
  } else if (message.kind == kStop) {
    outcome_.interrupted = true;
  } else if (message.kind == kGoodbye) {
    peer_has_left_ = true;
    if (!message.reason.empty()) {
      refuse(ECONNABORTED, "the ", is_target ? "initiator" : "target",
             " failed: ", app::printable(message.reason));
    }
    // Only an interrupt makes the target leave first, or either end in mid-run.
    outcome_.interrupted |= !is_target || running();
    disconnect(now);
  } else {
    return false;
  }
  return true;
}

void NegotiatedEndpoint::on_interrupt(Instant now) {
  if (state_ == State::kConnecting) return disconnect(now);
  if (role_ == Role::kTarget) channel_->send({Message::Kind::kStop});
}

void NegotiatedEndpoint::disconnect(Instant now) {
  constexpr int kAttempts = 4;
  close(now, std::chrono::milliseconds(20), kAttempts * channel_->resend_interval());
}

void NegotiatedEndpoint::notify_peer() {
  if (state_ == State::kConnecting || peer_has_left_) return;
  channel_->send(
      {.kind = Message::Kind::kGoodbye, .reason = outcome_.error.substr(0, kLongestReason)});
}

bool NegotiatedEndpoint::peer_was_notified(Instant now) {
  if (state_ != State::kConnecting && !peer_has_left_ && !channel_->delivered()) {
    channel_->receive(now);
    return false;
  }
  if (handshake_) handshake_->disconnect();
  return true;
}

bool NegotiatedEndpoint::listen_again() {
  if (!handshake_ || !handshake_->has_accepted()) return false;
  on_served(take_outcome());
  handshake_->disconnect();
  run_.reset();
  channel_.emplace(device_, settings_.timeout);
  state_ = State::kConnecting;
  peer_has_left_ = false;
  return true;
}

std::string NegotiatedEndpoint::explain_timeout() const {
  constexpr const char* kGone = "nothing answers: check that the peer is still running";
  constexpr const char* kSlow = "the peer is there: raise --qp-timeout if it is slow";
  if (outcome_.runs.empty()) return kGone;
  const RunResult& run = outcome_.runs.back();
  if (run.plan.faults.loss > 0 || run.plan.faults.corruption > 0) {
    return "the link was impaired: lower --loss and --corrupt if the peer is still running";
  }
  if (!channel_->delivered()) return kGone;
  if (run.messages > 0 || run.plan.size <= mtu_bytes(IBV_MTU_256)) return kSlow;
  return text("small packets get through: check that every hop's MTU carries a path MTU of ",
              run.plan.path_mtu, ", or lower --path-mtu");
}

}  // namespace uroce::testpmd
