#include "app/testpmd/control/negotiated_endpoint.h"

#include "roce/base/error.h"
#include "roce/base/random.h"

namespace uroce::testpmd {

NegotiatedEndpoint::NegotiatedEndpoint(const Device& device, const Settings& settings, Role role)
    : Endpoint(device, settings, role), channel_(device, settings.timeout) {
  if (settings.mode == Mode::kConnectionManager) {
    handshake_ = make_handshake(device, channel_, settings);
  }
}

void NegotiatedEndpoint::join(NegotiatedEndpoint& one, NegotiatedEndpoint& other) {
  for (const auto& [from, to] : {std::pair{&one, &other}, std::pair{&other, &one}}) {
    // GID 1 is the first IPv4 address, whatever has been added since.
    const std::vector<Address> addresses = to->device_.addresses();
    const Address& address = addresses[std::min<size_t>(1, addresses.size() - 1)];
    from->channel_.connect(
        {.path = from->device_.path_to(address), .remote_qp = to->channel_.qp_number()});
  }
}

void NegotiatedEndpoint::disconnect(Instant now) {
  constexpr int kGoodbyes = 4;
  close(now, std::chrono::milliseconds(20), kGoodbyes * channel_.resend_interval());
}

void NegotiatedEndpoint::prepare_run(const Plan& plan) {
  Random random(plan.seed + 2 * outcome_.runs.size() + static_cast<unsigned>(role_));
  run_.emplace(device_, plan, role_, FixedIds{.psn = random.below(kLargest24Bit + 1)});
  preparing_ = true;
}

void NegotiatedEndpoint::merge(const Finish& sent, const Result& arrived) {
  RunResult& result = outcome_.runs.back();
  result.messages = sent.messages;
  result.checked_bytes = sent.checked_bytes + arrived.checked_bytes;
  result.elapsed = Interval(sent.nanoseconds);
  if (!result.plan.reliable && result.plan.notifies()) {
    result.lost = sent.messages - std::min(sent.messages, arrived.messages);
  }
}

void NegotiatedEndpoint::advance(Instant now) {
  if (!connected_) {
    connected_ = !handshake_ || handshake_->advance(now);
    if (connected_) on_connected();
    return;
  }
  if (running()) {
    step_run(now);
  } else if (preparing_ && run_->fault_in()) {
    preparing_ = false;
    on_prepared();
  }
  const std::optional<Message> message = channel_.receive(now);
  if (!message) return;
  if (const auto* abort = std::get_if<Abort>(&*message)) {
    peer_has_left_ = true;
    refuse(ECONNABORTED, "the ", role_ == Role::kTarget ? "initiator" : "target",
           " failed: ", app::printable(abort->reason));
  }
  if (std::holds_alternative<Goodbye>(*message)) {
    peer_has_left_ = true;
    // Only an interrupt makes the target leave first, or either end in mid-run.
    outcome_.interrupted |= role_ == Role::kInitiator || running();
    disconnect(now);
  } else if (!handle(*message, now)) {
    refuse(EPROTO, "the peer sent a control message out of turn");
  }
}

void NegotiatedEndpoint::notify_peer() {
  constexpr size_t kLongestReason = 512;
  if (!connected_ || peer_has_left_) return;
  if (outcome_.error.empty()) {
    channel_.send(Goodbye{});
  } else {
    channel_.send(Abort{outcome_.error.substr(0, kLongestReason)});
  }
}

bool NegotiatedEndpoint::peer_was_notified(Instant now) {
  if (connected_ && !peer_has_left_ && !channel_.delivered()) {
    channel_.receive(now);
    return false;
  }
  handshake_.reset();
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
  if (!channel_.delivered()) return kGone;
  if (run.messages > 0 || run.plan.size <= mtu_bytes(IBV_MTU_256)) return kSlow;
  return text("small packets get through: check that every hop's MTU carries a path MTU of ",
              run.plan.path_mtu, ", or lower --path-mtu");
}

}  // namespace uroce::testpmd
