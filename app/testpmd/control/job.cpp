#include "app/testpmd/control/job.h"

#include <algorithm>

#include "app/testpmd/control/negotiated_endpoint.h"

namespace uroce::testpmd {

Job::Job(Settings settings, std::span<const Device> devices) : settings_(std::move(settings)) {
  if (settings_.mode == Mode::kManual) {
    ends_.push_back(make_manual_endpoint(devices[0], settings_));
    return;
  }
  auto first = std::make_unique<NegotiatedEndpoint>(devices[0], settings_, settings_.role);
  first->on_served = [this](const Outcome& part) { merge(part); };
  if (settings_.mode == Mode::kInProcess) {
    auto target = std::make_unique<NegotiatedEndpoint>(devices[1], settings_, Role::kTarget);
    first->join(*target);
    ends_.push_back(std::move(target));
  }
  ends_.insert(ends_.begin(), std::move(first));
}

void Job::start(bool in_background) {
  const std::vector<unsigned> lcores = Worker::lcores();
  const size_t second = in_background ? 1 : 0;
  if (lcores.size() < second) {
    refuse(EINVAL, "traffic needs a worker lcore: give the EAL two, if need be on one CPU with ",
           "--lcores=0@0,1@0");
  }
  std::vector<Endpoint*> together{ends_.front().get()};
  if (ends_.size() > 1 && lcores.size() > second) {
    workers_.emplace_back(lcores[second], [this] { Endpoint::drive({ends_.back().get()}); });
  } else if (ends_.size() > 1) {
    together.push_back(ends_.back().get());
  }
  if (!in_background) return Endpoint::drive(together);
  workers_.emplace_back(lcores.front(), [together] { Endpoint::drive(together); });
}

void Job::ask_to_stop() {
  for (const auto& end : ends_) end->ask_to_stop();
}

bool Job::done() const { return std::ranges::all_of(workers_, &Worker::done); }

void Job::merge(const Outcome& part) {
  outcome_.runs.insert(outcome_.runs.end(), part.runs.begin(), part.runs.end());
  if (outcome_.error.empty()) outcome_.error = part.error;
  outcome_.interrupted |= part.interrupted;
}

const Outcome& Job::outcome() {
  workers_.clear();
  for (const auto& end : ends_) {
    Outcome part = end->take_outcome();
    // A target in this process knows of the same runs as its initiator.
    if (end != ends_.front()) part.runs.clear();
    merge(part);
    outcome_.ends.push_back(part.ends.front());
  }
  ends_.clear();
  return outcome_;
}

Endpoint::Sample Job::sample() {
  if (done()) {
    if (outcome().runs.empty()) return {};
    return {outcome().runs.back(), outcome().runs.back().rate()};
  }
  Endpoint::Sample ours = ends_.front()->sample();
  if (const auto target = ends_.back()->sample().run; ends_.size() > 1 && ours.run && target) {
    ours.run->checked_bytes += target->checked_bytes;
  }
  return ours;
}

}  // namespace uroce::testpmd
