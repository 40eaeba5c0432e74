// A traffic model: some QPs, what they send, and what befalls them.
#pragma once

#include <memory>

#include "test/sim/node.h"

namespace uroce::sim {

class Flow {
 public:
  virtual ~Flow() = default;

  /// Gives each sender this many requests to post.
  virtual void start(uint32_t requests) = 0;
  /// One turn of the application. True if it did anything, or will soon with no news.
  virtual bool turn() = 0;
  /// Everything has been posted and has completed.
  [[nodiscard]] virtual bool idle() const = 0;
  /// Called when every flow is idle and the network is empty, to check what no completion tells.
  virtual void settle() = 0;
  /// The node is about to stop polling for a while.
  virtual void on_pause(const Node& /*node*/) {}
  /// Moves the QPs to ERR. Once the CQs have been read, finish() checks the flush.
  virtual void stop() = 0;
  virtual void finish() = 0;
  [[nodiscard]] virtual std::string describe() const = 0;
};

/// RC or XRC.
std::unique_ptr<Flow> reliable_flow(Run& run, FlowKind kind, Node& a, Node& b);

/// UC, UD or multicast, which alone has more than one receiver.
std::unique_ptr<Flow> unreliable_flow(Run& run, FlowKind kind, Node& from,
                                      const std::vector<Node*>& to);

}  // namespace uroce::sim
