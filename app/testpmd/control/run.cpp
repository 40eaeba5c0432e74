#include "app/testpmd/control/run.h"

#include <utility>

#include "app/testpmd/base/console.h"

namespace uroce::testpmd {
namespace {

Tally tally_of(const std::unique_ptr<Traffic>& traffic) {
  return traffic ? Tally{traffic->totals().messages, traffic->totals().checked_bytes} : Tally{};
}

uint64_t lost_between(const Tally& sent, const Tally& arrived) {
  return sent.messages - std::min(sent.messages, arrived.messages);
}

}  // namespace

uint64_t Run::messages() const { return tally_of(source_).messages + tally_of(sink_).messages; }

void Run::connect(const ibv_ah_attr& path, const QpSetIds& remote) {
  if (plan().replies()) {
    (role_ == Role::kInitiator ? source_ : sink_) = make_request_reply(qp_set_, role_);
  } else {
    if (plan().sends(role_)) source_ = make_sender(qp_set_);
    if (plan().receives(role_))
      sink_ = (plan().notifies() ? make_receiver : make_passive_target)(qp_set_);
  }
  qp_set_.connect(path, remote);
  counters_printed_ = device_.counters();
}

void Run::impair(const Faults& faults) const {
  // With one seed, both directions would lose the same frames.
  const uroce_impairment impairment{.size = sizeof(uroce_impairment),
                                    .seed = role_ == Role::kInitiator ? plan().seed : ~plan().seed,
                                    .loss = faults.loss,
                                    .duplication = faults.duplication,
                                    .reordering = faults.reordering,
                                    .corruption = faults.corruption};
  must(uroce_set_impairment(device_.context(), faults == Faults{} ? nullptr : &impairment),
       "impair the port");
}

void Run::start() {
  impair(plan().faults);
  running_ = true;
  restart_clock(Clock::now());
}

void Run::observe(Instant now, const Settings& settings, bool prints_progress) {
  constexpr auto kUpdateTimePerQp = std::chrono::microseconds(20);
  const std::optional<Interval> stats_period = settings.run.stats_period;
  const Interval period = stats_period.value_or(std::chrono::seconds(1));
  const bool due =
      (stats_period || prints_progress) && age(now) / period > age(last_printed_) / period;
  if (sink_ && (due || now >= next_update_)) {
    sink_->update_totals();
    next_update_ = now + kUpdateTimePerQp * plan().qps;
  }
  if (!due) return;
  Period last{role_, plan(), age(now), now - std::exchange(last_printed_, now)};
  last.messages = messages() - std::exchange(messages_printed_, messages());
  if (!stats_period) return note(as_text(last));
  const Record counters = device_.counters();
  last.events = recovery_events(counters.since(std::exchange(counters_printed_, counters)));
  print(settings.json ? as_json(last) : as_text(last) + "\n");
}

void Run::stop() {
  if (source_) source_->stop();
}

Tally Run::finish_sending(Instant now) {
  impair({});
  sent_ = tally_of(source_);
  sent_->nanoseconds = age(now).count();
  return *sent_;
}

Tally Run::finish_receiving(const Tally& peer_sent) {
  if (!sink_ || peer_sent_)
    refuse(EPROTO, "the peer reported the end of traffic that it was not sending");
  impair({});
  peer_sent_ = peer_sent;
  sink_->verify_count(peer_sent.messages);
  // The two directions end together, unless each is to reach the count.
  if (plan().count == 0 || peer_sent.messages < plan().count) stop();
  return tally_of(sink_);
}

void Run::confirm(const Tally& delivered) {
  if (!sent_ || delivered_) refuse(EPROTO, "the peer sent an unexpected result");
  delivered_ = delivered;
  if (plan().notifies() && sent_->messages != 0 && delivered.messages == 0) {
    refuse(EIO, "none of the ", sent_->messages, " messages arrived: check that every hop's MTU ",
           "carries a path MTU of ", plan().path_mtu, ", and any --loss");
  }
}

RunResult Run::result(Instant now) const {
  const Tally sent = sent_.value_or(tally_of(source_));
  const Tally arrived = tally_of(sink_);
  const Tally delivered = delivered_.value_or(Tally{sent.messages});
  const Tally peer_sent = peer_sent_.value_or(Tally{arrived.messages});
  const bool ended = (!source_ || sent_) && (!sink_ || peer_sent_);
  RunResult run{plan(), sent.messages + peer_sent.messages};
  for (const Tally& each : {sent, arrived, delivered, peer_sent})
    run.checked_bytes += each.checked_bytes;
  run.elapsed = ended ? Interval(std::max(sent.nanoseconds, peer_sent.nanoseconds)) : age(now);
  if (source_) run.latency = source_->totals().latency;
  if (complete() && !plan().reliable() && plan().notifies()) {
    run.lost = lost_between(sent, delivered) + lost_between(peer_sent, arrived);
  }
  return run;
}

RunResult Run::end(Instant now) {
  running_ = false;
  impair({});
  return result(now);
}

}  // namespace uroce::testpmd
