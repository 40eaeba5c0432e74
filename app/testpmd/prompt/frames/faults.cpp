#include "app/testpmd/prompt/frames/faults.h"

#include <algorithm>
#include <bit>

#include "roce/base/error.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr size_t kMostHeld = 65536;
constexpr uint64_t kCongestionExperienced = 3;

bool is_reliable_request(const Frame& frame) {
  const wire::Transport transport = wire::transport_of(frame.bth().opcode);
  return (transport == wire::Transport::rc || transport == wire::Transport::xrc) &&
         !frame.info().is_response();
}

bool matches(const Rule& rule, const Frame& frame, std::optional<uint32_t> qp) {
  const wire::Bth bth = frame.bth();
  if (rule.qp ? qp != rule.qp : bth.qp() == kManagementQp) return false;
  if (rule.psn && bth.psn().value() != *rule.psn) return false;
  if (rule.action == Action::kRewrite && !Frame(frame).set(rule.field)) return false;
  if (!rule.opcodes.empty()) return std::ranges::count(rule.opcodes, bth.opcode) != 0;
  // An answer counts messages, unless it is told which packet to hit.
  return rule.action < Action::kNak || rule.psn || frame.info().first();
}

bool selects(Rule& rule) {
  ++rule.matched;
  if (rule.matched < rule.nth || (rule.matched - rule.nth) % rule.every != 0 ||
      rule.hits >= rule.count || !rule.random.chance(rule.probability)) {
    return false;
  }
  ++rule.hits;
  return true;
}

void rewrite(const Rule& rule, Frame& frame) {
  const std::string_view name = rule.field.parameter.name;
  if (rule.relative) {
    frame.set(name, frame.get(name).value_or(0) + rule.field.numbers.front());
  } else {
    frame.set(rule.field);
  }
}

}  // namespace

struct FaultRules::Effects {
  Frame frame;
  bool changed = false;
  /// The QP may then never get it.
  bool rewritten = false;
  bool dropped = false;
  size_t copies = 1;
  std::optional<uint64_t> corruption;
  Interval delay{};
  uint64_t overtakers = 0;
};

size_t FaultRules::add(Rule rule) {
  // With no rule, frames have passed unseen.
  if (rules_.empty()) {
    for (auto& [qp, connection] : connections_) connection = {connection.peer};
  }
  rules_.emplace(++last_number_, std::move(rule));
  return last_number_;
}

void FaultRules::remove(size_t number) {
  if (rules_.erase(number) == 0) refuse(ENOENT, "there is no fault ", number);
}

void FaultRules::clear() {
  rules_.clear();
  last_number_ = 0;
  overflows_ = 0;
}

void FaultRules::connect(uint32_t qp, const Peer& peer, Progress progress) {
  const auto known = own_qps_.find({peer.address, peer.qp});
  if (known == own_qps_.end() || known->second != qp) {
    disconnect(qp);
    own_qps_[{peer.address, peer.qp}] = qp;
  }
  Connection& connection = connections_[qp];
  connection.peer = peer;
  connection.progress = progress;
  connection.expected = progress.psn + 1;
  connection.unanswered.reset();
}

void FaultRules::disconnect(uint32_t qp) {
  const auto gone = connections_.extract(qp);
  if (!gone) return;
  const auto known = own_qps_.find({gone.mapped().peer.address, gone.mapped().peer.qp});
  if (known != own_qps_.end() && known->second == qp) own_qps_.erase(known);
}

std::optional<uint32_t> FaultRules::own_qp(Direction direction, const Frame& frame) const {
  const uint32_t destination = value_of(frame.bth().qp());
  if (direction == Direction::kRx) return destination;
  if (frame.info().has(wire::Header::deth)) return frame.get("src-qp");
  const auto found = own_qps_.find({frame.addresses().destination, destination});
  return found == own_qps_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::vector<Octets>> FaultRules::apply(Direction direction, Bytes bytes,
                                                     Instant now) {
  const std::optional<Frame> frame = rules_.empty() ? std::nullopt : Frame::parse(bytes);
  if (!frame) return std::nullopt;
  const std::optional<uint32_t> qp = own_qp(direction, *frame);
  const auto found = qp ? connections_.find(*qp) : connections_.end();
  Connection* connection = found == connections_.end() ? nullptr : &found->second;

  Effects effects{*frame};
  if (connection != nullptr && !follow(*connection, direction, effects))
    return std::vector<Octets>{};
  const bool answerable =
      connection != nullptr && connection->progress && is_reliable_request(*frame);
  for (auto& [number, rule] : rules_) {
    if (rule.direction != direction || (rule.action >= Action::kNak && !answerable)) continue;
    if (matches(rule, *frame, qp) && selects(rule)) add_effect(rule, effects, connection);
    if (effects.dropped) return std::vector<Octets>{};
  }
  std::optional<std::vector<Octets>> instead = carry_out(direction, effects, now);
  if (answerable && direction == Direction::kRx && !effects.rewritten &&
      (!instead || !instead->empty())) {
    note_request(*connection, effects.frame);
  }
  return instead;
}

// A NAK acknowledges all before its PSN, and the answer to a duplicate may lag behind.
void FaultRules::note_answer(Connection& connection, const Frame& frame) {
  const std::optional<uint64_t> msn = frame.get("msn");
  if (!msn) return;
  const bool refused = !frame.get("credits");
  const Psn psn = refused ? frame.bth().psn().previous() : frame.bth().psn();
  if (connection.progress && psn - connection.progress->psn < 0) return;
  if (!connection.progress || refused || psn - connection.expected >= 0) {
    connection.expected = psn + 1;
  }
  if (refused || psn - connection.unanswered.value_or(psn) >= 0) connection.unanswered.reset();
  connection.progress = {psn, static_cast<uint32_t>(*msn)};
}

// A READ takes a PSN for each packet of its response.
void FaultRules::note_request(Connection& connection, const Frame& frame) {
  if (frame.bth().psn() != connection.expected || !frame.is_valid()) return;
  if (frame.get("ack-request") == 1) connection.unanswered = connection.expected;
  const bool reads = frame.info().operation == wire::Operation::read;
  const auto length = static_cast<uint32_t>(reads ? frame.get("dma-length").value_or(0) : 0);
  connection.expected += wire::packets_for(length, std::countr_zero(connection.peer.path_mtu));
}

// Keeps the QP's frames consistent with an answer that a rule forged. Returns false to drop the
// frame.
bool FaultRules::follow(Connection& connection, Direction direction, Effects& effects) {
  Frame& frame = effects.frame;
  const Psn psn = frame.bth().psn();
  std::optional<Credits>& credits = connection.credits;
  if (direction == Direction::kTx) {
    note_answer(connection, frame);
    if (credits && psn - credits->from >= 0 && frame.get("credits")) {
      effects.changed = credits->granted = frame.set("credits", credits->count);
    }
    return true;
  }
  if (!is_reliable_request(frame)) return true;
  if (credits && credits->granted) credits.reset();
  std::optional<Psn>& awaited = connection.awaited;
  // A duplicate of one that was acknowledged need never come again.
  if (awaited && connection.progress->psn - *awaited >= 0) awaited.reset();
  if (awaited == psn && !connection.holds_answer) awaited.reset();
  return !awaited || psn - *awaited < 0;
}

void FaultRules::add_effect(Rule& rule, Effects& effects, Connection* connection) {
  switch (rule.action) {
    case Action::kDrop:
      effects.dropped = true;
      break;
    case Action::kDuplicate:
      ++effects.copies;
      break;
    case Action::kDelay:
      effects.delay = std::max(effects.delay, Interval(rule.amount));
      break;
    case Action::kReorder:
      effects.overtakers = rule.amount;
      break;
    case Action::kCorrupt:
      effects.corruption = rule.random.next();
      break;
    case Action::kMark:
      effects.changed = effects.frame.set("ecn", kCongestionExperienced);
      break;
    case Action::kRewrite:
      rewrite(rule, effects.frame);
      effects.changed = effects.rewritten = true;
      break;
    case Action::kCredits:
      connection->credits = Credits{rule.amount, effects.frame.bth().psn()};
      break;
    case Action::kNak:
    case Action::kRnr:
    case Action::kSilence:
      answer(rule, effects.frame, *connection);
      effects.dropped = true;
      break;
  }
}

void FaultRules::answer(const Rule& rule, const Frame& request, Connection& connection) {
  const wire::Bth bth = request.bth();
  connection.awaited = bth.psn();
  connection.answer.reset();
  connection.holds_answer = rule.action != Action::kSilence;
  if (!connection.holds_answer) return;

  FrameAddresses back = request.addresses();
  std::swap(back.source_mac, back.destination_mac);
  std::swap(back.source, back.destination);
  Frame nak =
      Frame::build(back, wire::opcode_of(wire::transport_of(bth.opcode), wire::Operation::ack), {});
  nak.set("pkey", bth.pkey);
  nak.set("dest-qp", connection.peer.qp);
  nak.set("psn", bth.psn().value());
  nak.set(rule.action == Action::kNak ? "nak" : "rnr-timer", rule.amount);
  connection.answer = std::move(nak);
  answering_.insert(value_of(bth.qp()));
}

void FaultRules::take_answers(std::vector<HeldFrame>& due) {
  std::erase_if(answering_, [&](uint32_t qp) {
    const auto found = connections_.find(qp);
    if (found == connections_.end() || !found->second.answer) return true;
    Connection& connection = found->second;
    Frame& answer = *connection.answer;
    if (connection.unanswered || connection.expected - answer.bth().psn() < 0) return false;
    answer.set("msn", connection.progress->msn);
    answer.seal();
    due.push_back({Direction::kTx, answer.bytes(), qp});
    connection.answer.reset();
    return true;
  });
}

std::optional<std::vector<Octets>> FaultRules::carry_out(Direction direction, Effects& effects,
                                                         Instant now) {
  if (effects.changed) effects.frame.seal();
  if (effects.corruption) effects.frame.corrupt(*effects.corruption);
  std::vector<Octets> frames(effects.copies, effects.frame.bytes());
  if (effects.delay > Interval::zero() || effects.overtakers > 0) {
    for (Octets& bytes : frames) {
      if (effects.delay > Interval::zero() || overtaken_.size() >= kMostHeld) {
        hold({direction, std::move(bytes)}, now + effects.delay);
      } else {
        overtaken_.push_back(
            {{direction, std::move(bytes)}, effects.overtakers, now + kLongestWait});
      }
    }
    return std::vector<Octets>{};
  }
  for (Overtaken& waiting : overtaken_) {
    if (waiting.frame.direction == direction && --waiting.frames_left == 0) {
      frames.push_back(std::move(waiting.frame.bytes));
    }
  }
  std::erase_if(overtaken_, [](const Overtaken& waiting) { return waiting.frames_left == 0; });
  if (frames.size() == 1 && !effects.changed && !effects.corruption) return std::nullopt;
  return frames;
}

void FaultRules::hold(HeldFrame frame, Instant until) {
  if (held_.size() < kMostHeld) {
    held_.emplace(until, std::move(frame));
  } else {
    ++overflows_;
    note_released(frame);
  }
}

void FaultRules::note_released(const HeldFrame& frame) {
  const auto found = frame.answers_for ? connections_.find(*frame.answers_for) : connections_.end();
  if (found != connections_.end()) found->second.holds_answer = found->second.answer.has_value();
}

std::vector<HeldFrame> FaultRules::take_due(Instant now) {
  std::vector<HeldFrame> due;
  while (!held_.empty() && held_.begin()->first <= now) {
    due.push_back(std::move(held_.extract(held_.begin()).mapped()));
  }
  for (; !overtaken_.empty() && overtaken_.front().until <= now; overtaken_.pop_front()) {
    due.push_back(std::move(overtaken_.front().frame));
  }
  take_answers(due);
  return due;
}

}  // namespace uroce::testpmd::prompt
