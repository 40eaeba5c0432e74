#include "app/testpmd/prompt/generator.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/testpmd/prompt/node/node.h"
#include "roce/base/error.h"

namespace uroce::testpmd::prompt {

Generator::Generator(Settings settings, std::list<Node>& nodes) : settings_(std::move(settings)) {
  const std::vector<unsigned> lcores = Worker::lcores();
  if (lcores.empty()) {
    refuse(EINVAL, "traffic needs a worker lcore: give the EAL two, if need be on one CPU with ",
           "--lcores=0@0,1@0");
  }
  for (Node& node : nodes) {
    const bool initiates = ends_.empty() && settings_.role == Role::kInitiator;
    ends_.push_back((initiates ? make_initiator : make_target)(node.device(), settings_));
    Monitor& monitor = monitors_.emplace_back();
    monitor.on_connected = std::bind_front(&FrameHook::follow_run, &node.frame_hook());
    ends_.back()->report_to(monitor);
  }
  Endpoint* first = ends_.front().get();
  Endpoint* last = ends_.back().get();
  if (first != last) NegotiatedEndpoint::join(*ends_.front(), *ends_.back());
  if (first != last && lcores.size() == 1) {
    workers_.push_back(
        std::make_unique<Worker>(lcores[0], [=] { Endpoint::drive({first, last}); }));
    return;
  }
  for (size_t i = 0; i < ends_.size(); ++i) {
    Endpoint* end = ends_[i].get();
    workers_.push_back(std::make_unique<Worker>(lcores[i], [end] { Endpoint::drive({end}); }));
  }
}

Generator::~Generator() { ask_to_stop(); }

void Generator::ask_to_stop() {
  for (Monitor& monitor : monitors_) monitor.ask_to_stop();
}

bool Generator::done() const {
  return std::ranges::all_of(workers_, [](const auto& worker) { return worker->done(); });
}

const Outcome& Generator::outcome() {
  if (outcome_) return *outcome_;
  workers_.clear();
  outcome_ = ends_.front()->take_outcome();
  if (outcome_->error.empty() && ends_.size() > 1) {
    outcome_->error = ends_.back()->take_outcome().error;
  }
  outcome_->ends.clear();
  ends_.clear();
  return *outcome_;
}

Monitor::Sample Generator::sample() {
  if (done() && !outcome().runs.empty()) {
    return {outcome().runs.back(), outcome().runs.back().rate()};
  }
  Monitor::Sample ours = monitors_.front().sample();
  if (const auto target = monitors_.back().sample().run;
      monitors_.size() > 1 && ours.run && target) {
    ours.run->checked_bytes += target->checked_bytes;
  }
  return ours;
}

Record Generator::record() {
  const bool finished = done();
  const auto [run, rate] = sample();
  Record record;
  if (finished) {
    record.add_text("state", outcome().error.empty() ? "done" : "failed");
  } else {
    record.add_text("state", run ? "running" : "waiting");
  }
  if (run) {
    record.add_text("op", run->plan.name())
        .add("size", run->plan.size)
        .add_text("seconds", fmt::format("{:.1f}", seconds(run->elapsed)))
        .add("messages", run->messages)
        .add("checked-bytes", run->checked_bytes)
        .add_text("mmsg-per-s", fmt::format("{:.3f}", rate.messages_per_second / 1e6))
        .add_text("gb-per-s", fmt::format("{:.2f}", rate.gigabits_per_second));
  }
  if (finished && !outcome().error.empty()) record.add_text("cause", outcome().error);
  return record;
}

}  // namespace uroce::testpmd::prompt
