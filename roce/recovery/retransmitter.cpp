#include "roce/recovery/retransmitter.h"

#include "roce/base/random.h"

namespace uroce::roce::recovery {
namespace {

using namespace std::chrono_literals;

constexpr uint8_t kFullTrust = 8;
/// Enough for the peer to see AckReq on two packets in mid-message.
constexpr uint32_t kTrialRun = 4;
/// How many packets behind a hole go with it, when the window is full.
constexpr uint32_t kLongestGuess = 13;
constexpr uint32_t kFirstTrials = 3;
constexpr uint32_t kHolesBetweenTrials = 64;
/// After this many, a silent peer gets only single packets.
constexpr uint8_t kSilencesWorthRepair = 2;
constexpr uint8_t kLongestBackOff = 16;

Duration round_trip_of(const Qp& qp) {
  constexpr Duration kGuess = 300us;
  if (qp.recovery.round_trip_ns != 0) return Duration(qp.recovery.round_trip_ns);
  const bool shared =
      qp.recovery.peer != nullptr && qp.recovery.peer->window.round_trip() != Duration{};
  return shared ? qp.recovery.peer->window.round_trip() : kGuess;
}

/// Too early a timer costs a whole window, unless one end holds packets.
Duration caution_of(const Qp& qp) {
  const RetransmitState& repair = qp.recovery.loss->repair;
  if (repair.trust > 0 || repair.reached || qp.recovery.peer == nullptr) return {};
  return 4 * qp.recovery.peer->window.jitter();
}

/// The whole answer to a READ that is small enough to be of a flag, a lock or a version.
bool is_short_read(const wire::Packet& packet) {
  return packet.info->operation == wire::Operation::read_response &&
         packet.info->position == wire::Position::only;
}

}  // namespace

void arm_probe(Context& context, Qp& qp) {
  if (!context.options().repairs) return;
  const Duration round_trip = round_trip_of(qp);
  Duration wait = 3 * round_trip + 10us;
  if (qp.recovery.loss) {
    const RetransmitState& repair = qp.recovery.loss->repair;
    if (repair.phase > RetransmitState::Phase::probing) wait = round_trip * 5 / 4 + 1us;
    wait += caution_of(qp);
    wait *= 1U << std::max(repair.silences - 1, 0);
    // Senders that overflowed a queue together must not come back together.
    if (repair.silences > 0 && repair.phase == RetransmitState::Phase::probing) {
      wait += wait * Random(value_of(qp.number) + repair.silences).below(256) / 256;
    }
  }
  // The peer's delay, and the naps of a progress thread that takes over from its program.
  constexpr Duration kLongestAckDelay = 4 * kAckDelay;
  qp.recovery.probe_allows_ack_delay = !qp.requester.awaits_ack();
  if (qp.recovery.probe_allows_ack_delay) wait += kLongestAckDelay;
  qp.recovery.probe_at = context.now() + wait;
  context.timers().wake_by(qp, qp.recovery.probe_at);
}

[[gnu::noinline]] void end_run(Qp& qp) {
  RequesterState& state = qp.requester;
  qp.recovery.in_run = false;
  state.next_psn = state.end_psn;
  state.next = state.begun;
  if (state.begun == qp.sends.head()) return;
  const SendRequest& newest = qp.sends.at(state.begun - 1);
  if (state.end_psn.since(newest.first_psn) < newest.packets) --state.next;
}

bool Retransmitter::expects_nak() const {
  const uint32_t into_run = state_.unacknowledged.since(repair_.run_start);
  return repair_.phase == Phase::resending_run && repair_.trust > 0 &&
         into_run < repair_.run_end.since(repair_.run_start);
}

[[gnu::noinline]] void Retransmitter::request_is_missing() {
  // No reply can be on its way from behind a request that the peer lacks.
  drop_replies();
  resend_requests();
}

// Whether the peer holds packets shows only if we leave some unsent, so now and then we try it.
void Retransmitter::resend_requests() {
  ++repair_.holes;
  const bool trial_is_unanswered = repair_.phase == Phase::resending_run && repair_.silences > 0;
  const bool is_trial =
      repair_.trust == 0 && (repair_.holes <= kFirstTrials || trial_is_unanswered ||
                             repair_.holes % kHolesBetweenTrials == 0);
  const bool selective = repair_.trust > 0 || is_trial;
  note_loss(!selective);
  if (!selective) return go_back();
  const uint32_t length = run_length(is_trial);
  if (repair_.trust > 0 && repair_.silences == 0) --repair_.trust;
  start_run(Phase::resending_run, length);
}

// A NAK shows one hole a round trip. The fuller the window, the more it pays to guess at the next.
uint32_t Retransmitter::run_length(bool is_trial) const {
  if (qp_.sends.front().kind().needs_response) return rest_of_oldest();
  const bool crowded = qp_.recovery.peer != nullptr && qp_.recovery.peer->window.crowded();
  const uint32_t window = context_.options().window;
  uint32_t guess = kLongestGuess * std::min(state_.outstanding(), window) / window;
  // On a software port, each needless packet takes the CPU from a needed one.
  if (!context_.status().is_nic) guess = guess * guess / kLongestGuess;
  uint32_t length = crowded ? 1 : 1 + guess;
  if (is_trial) length = kTrialRun;
  // The rest of an unanswered run has most likely arrived.
  if (!is_trial && repair_.phase == Phase::resending_run && repair_.silences > 0) length = 1;
  // The hole goes on where the last run ended, so it is a long one.
  if (repair_.phase != Phase::none && state_.unacknowledged == repair_.run_end) {
    length = std::max(length, 2 * repair_.run_end.since(repair_.run_start));
  }
  if (qp_.recovery.peer != nullptr) length = std::min(length, qp_.recovery.peer->window.packets());
  return std::min(length, state_.outstanding());
}

uint32_t Retransmitter::rest_of_oldest() const {
  const SendRequest& oldest = qp_.sends.front();
  return oldest.packets - state_.unacknowledged.since(oldest.first_psn);
}

void Retransmitter::note_reached(Psn reached, bool lacks_it) {
  const uint32_t known = repair_.reached ? repair_.reached->since(state_.unacknowledged) : 0;
  const uint32_t told = reached.since(state_.unacknowledged);
  if (told < known) return;
  repair_.lacks_reached = lacks_it || (told == known && repair_.lacks_reached);
  repair_.reached = reached;
}

[[gnu::noinline]] void Retransmitter::hold_reply(const wire::Packet& packet) {
  note_reached(packet.bth.psn(), false);
  const SendRequest& oldest = qp_.sends.front();
  const bool lacks_short_read = oldest.opcode == IBV_WR_RDMA_READ && oldest.packets == 1;
  if (repair_.phase != Phase::none && (lacks_short_read || is_short_read(packet))) return;
  const bool held = repair_.replies.hold(packet, state_.unacknowledged);
  context_.count(held ? Counter::rx_held : Counter::rx_hold_overflow);
}

[[gnu::noinline]] void Retransmitter::reply_is_missing() {
  const bool asked =
      repair_.phase == Phase::asking_again &&
      state_.unacknowledged.since(repair_.run_start) < repair_.run_end.since(repair_.run_start);
  if (asked) return;
  const uint32_t lead = repair_.reached->since(state_.unacknowledged);
  if (lead < HeldPackets::kLossThreshold) return look_again_soon();
  context_.count(qp_, Counter::implied_nak_seq_err);
  ask_again();
}

// Asking again reads the memory again, and so later than the READs behind it did. Programs rely on
// that order only around a short READ, so there the later ones are repeated too.
void Retransmitter::ask_again() {
  const SendRequest& oldest = qp_.sends.front();
  const bool is_read = oldest.opcode == IBV_WR_RDMA_READ;
  if (is_read) repair_.replies.drop_if(is_short_read);
  const bool selective = !repair_.replies.empty() && (!is_read || oldest.packets > 1);
  note_loss(!selective);
  if (!selective) return go_back();
  const uint32_t hole = repair_.replies.distance_to_first(state_.unacknowledged);
  start_run(Phase::asking_again, std::min(hole, rest_of_oldest()));
}

void Retransmitter::note_loss(bool resends_all) {
  if (qp_.recovery.peer == nullptr) return;
  // What was sent before the window shrank says nothing of its new size.
  const bool is_news = repair_.phase == Phase::none || repair_.silences > 0 ||
                       state_.unacknowledged - repair_.blamed_before >= 0;
  if (is_news) repair_.blamed_before = state_.end_psn;
  qp_.recovery.peer->window.note_loss({resends_all, is_news, repair_.silences > 0}, context_.now());
}

void Retransmitter::probe() {
  if (qp_.sends.front().opcode == IBV_WR_RDMA_READ) repair_.replies.clear();
  context_.count(qp_, Counter::tail_probes);
  if (repair_.silences > kSilencesWorthRepair) note_loss(false);
  start_run(Phase::probing, qp_.sends.front().kind().needs_response ? rest_of_oldest() : 1);
}

void Retransmitter::go_back() {
  drop_replies();
  qp_.recovery.in_run = false;
  repair_.run_start = repair_.run_end = state_.unacknowledged;
  begin(Phase::going_back);
  qp_.recovery.ignores_gaps = true;
}

void Retransmitter::start_run(Phase phase, uint32_t psns) {
  repair_.run_start = state_.unacknowledged;
  repair_.run_end = state_.unacknowledged + psns;
  begin(phase);
  qp_.recovery.in_run = true;
}

void Retransmitter::begin(Phase phase) {
  repair_.probed = repair_.silences > 0 || phase == Phase::probing || has_probed();
  repair_.phase = phase;
  repair_.horizon = state_.end_psn;
  repair_.began_at = context_.now();
  state_.next = qp_.sends.head();
  state_.next_psn = state_.unacknowledged;
  qp_.recovery.probe_at = kNever;
  // The answer to a timed packet would now include the wait for the hole. That of a probe may not,
  // and a round trip that has grown must be learnt.
  if (phase != Phase::probing) qp_.recovery.timed_at = kNever;
  qp_.recovery.timing_is_unsure = true;
  context_.scheduler().give_turn(qp_);
}

void Retransmitter::drop_replies() {
  repair_.replies.clear();
  repair_.reached.reset();
}

[[gnu::noinline]] void Retransmitter::note_progress() {
  const bool was_answered_soon =
      qp_.recovery.peer != nullptr && repair_.silences == 0 &&
      context_.now() - repair_.began_at < qp_.recovery.peer->window.least_round_trip() * 3 / 4;
  repair_.silences = 0;
  if (repair_.reached && *repair_.reached - state_.unacknowledged < 0) repair_.reached.reset();
  if (repair_.phase == Phase::none) return;

  const int32_t past_run = state_.unacknowledged - repair_.run_end;
  if (repair_.phase == Phase::resending_run && past_run > 0) repair_.trust = kFullTrust;
  const bool replies_flow =
      repair_.phase == Phase::asking_again
          ? !repair_.reached
          : state_.reads_in_flight > 0 && repair_.phase != Phase::going_back && past_run >= 0;
  // An answer that came before the resend could have means that the packet was only late.
  if (state_.unacknowledged - repair_.horizon >= 0 || replies_flow ||
      (repair_.phase == Phase::resending_run && was_answered_soon)) {
    repair_.phase = Phase::none;
  } else if ((repair_.phase == Phase::resending_run && past_run >= 0) ||
             (repair_.phase == Phase::probing && past_run == 0)) {
    // There is another hole, whose NAK is right behind this answer unless it was lost.
    look_again_soon();
  }
}

void Retransmitter::look_again_soon() {
  const Duration wait = round_trip_of(qp_) / 4 + 1us + caution_of(qp_);
  qp_.recovery.probe_at = std::min(qp_.recovery.probe_at, context_.now() + wait);
  context_.timers().wake_by(qp_, qp_.recovery.probe_at);
}

void Retransmitter::time_out() {
  const bool unanswered =
      repair_.phase != Phase::none && state_.unacknowledged == repair_.run_start;
  // A peer that is only slow must not be buried in copies of the whole window. Unless its round
  // trips are steady, only an answer to a probe, and to nothing beyond it, is reason to go back.
  const bool is_steady = context_.status().is_nic && caution_of(qp_) < round_trip_of(qp_);
  const bool knows_of_hole =
      repair_.phase == Phase::probing
          ? !unanswered && (repair_.trust > 0 || state_.unacknowledged == repair_.run_end)
          : repair_.phase > (is_steady ? Phase::probing : Phase::going_back);
  const bool has_lead = knows_of_hole || repair_.reached;
  if (unanswered || !has_lead) {
    repair_.silences = std::min<uint8_t>(repair_.silences + 1, kLongestBackOff);
  }
  if (repair_.silences > kSilencesWorthRepair || !has_lead) return probe();
  if (repair_.reached && *repair_.reached != state_.unacknowledged) return ask_again();
  resend_requests();
}

}  // namespace uroce::roce::recovery
