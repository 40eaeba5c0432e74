#pragma once

#include <list>

#include "app/testpmd/base/worker.h"
#include "app/testpmd/control/endpoint.h"

namespace uroce::testpmd {

/// All the traffic of one command line, or of one `start` at the prompt: an end on each device, and
/// the lcores that drive them. Functions here throw Error.
class Job {
 public:
  /// Two devices are an initiator and its target.
  Job(Settings settings, std::span<const Device> devices);
  ~Job() { ask_to_stop(); }

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Endpoint& endpoint(size_t index) const { return *ends_[index]; }

  /// Unless it is `in_background`, this thread drives the first end until that is done.
  void start(bool in_background);
  void ask_to_stop();
  [[nodiscard]] bool done() const;
  /// Waits for the ends. It includes the runs of each initiator that was served.
  const Outcome& outcome();
  /// The run that is under way, or the last.
  [[nodiscard]] Endpoint::Sample sample();

 private:
  void merge(const Outcome& part);

  Settings settings_;
  Outcome outcome_;
  std::vector<std::unique_ptr<Endpoint>> ends_;
  std::list<Worker> workers_;
};

}  // namespace uroce::testpmd
