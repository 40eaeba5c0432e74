// The traffic that `start` runs on the worker lcores: the same ends as without the prompt.
#pragma once

#include <list>

#include "app/testpmd/base/worker.h"
#include "app/testpmd/control/negotiated_endpoint.h"
#include "app/testpmd/prompt/language/record.h"

namespace uroce::testpmd::prompt {

class Node;

class Generator {
 public:
  /// Two nodes are an initiator and its target. Throws Error.
  Generator(Settings settings, std::list<Node>& nodes);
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
  std::vector<std::unique_ptr<NegotiatedEndpoint>> ends_;
  std::list<Monitor> monitors_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::optional<Outcome> outcome_;
};

}  // namespace uroce::testpmd::prompt
