// The traffic that `start` runs on the worker lcores: the same ends as without the prompt.
#pragma once

#include <list>

#include "app/testpmd/linked_end.h"
#include "app/testpmd/prompt/record.h"
#include "app/testpmd/worker.h"

namespace uroce::testpmd::prompt {

class Station;

class Generator {
 public:
  /// Two stations are an initiator and its target. Throws Error.
  Generator(Settings settings, std::list<Station>& stations);
  ~Generator();

  void ask_to_stop();
  [[nodiscard]] bool done() const;
  /// It must be done.
  const Outcome& outcome();

  /// The run that is under way, or the last.
  [[nodiscard]] Monitor::Sample sample();
  [[nodiscard]] Record record();

 private:
  Settings settings_;
  std::vector<std::unique_ptr<LinkedEnd>> ends_;
  std::list<Monitor> monitors_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::optional<Outcome> outcome_;
};

}  // namespace uroce::testpmd::prompt
