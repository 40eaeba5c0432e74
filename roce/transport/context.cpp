#include "roce/transport/context.h"

namespace uroce::roce {

Context::Context(wire::Link& link, wire::Network& network, Resources& resources, EventSink& events,
                 size_t index, const EngineOptions& options, std::function<Time()> clock)
    : batch_(link, counters_),
      link_(link),
      network_(network),
      resources_(resources),
      events_(events),
      index_(index),
      options_(options),
      epoch_(network.epoch()),
      status_(network.status()),
      completions_(events, index),
      clock_(std::move(clock)) {
  // Following the network's changes then never allocates.
  status_.addresses.reserve(wire::kMaxAddresses);
}

[[gnu::noinline]] bool Context::resolve(Path& path, const Flow& flow) {
  const std::lock_guard held(network_);
  return path.resolve(network_, flow, now_);
}

}  // namespace uroce::roce
