// The calls of uroce/frames.h.
#include <uroce/frames.h>

#include "lib/base/boundary.h"
#include "lib/device/open.h"
#include "pmd/host/impairable_port.h"
#include "pmd/host/settings.h"

namespace uroce::lib {
namespace {

using FrameHook = int(void*, uroce_direction, const void*, size_t);

/// Set while this thread is in a hook, where it owns the engine already.
struct RunningHook {
  ibv_context* context = nullptr;
  pmd::HookedLink* link = nullptr;
};

thread_local RunningHook running;

std::vector<pmd::HookedLink*> hooked_links(pmd::Port& port) {
  return pmd::ImpairablePort::of(port).hooked_links();
}

pmd::HookedLink::Hook adapt(ibv_context* context, FrameHook* hook, void* argument) {
  if (hook == nullptr) return {};
  return [=](pmd::HookedLink& link, pmd::Direction direction, Bytes frame) {
    running = {context, &link};
    const int passes =
        hook(argument, static_cast<uroce_direction>(direction), frame.data(), frame.size());
    running = {};
    return passes != 0;
  };
}

bool inject(ibv_context* context, pmd::Direction direction, Bytes frame) {
  if (running.context == context) return running.link->inject(direction, frame);
  if (running.context != nullptr)
    refuse(EDEADLK, "a hook may inject frames on its own device only");
  bool taken = false;
  with_port(context,
            [&](pmd::Port& port) { taken = hooked_links(port).front()->inject(direction, frame); });
  return taken;
}

wire::NextHop::State find_next_hop(pmd::Port& port, const IpAddress& destination,
                                   uroce_next_hop& found) {
  wire::Network& network = port.network();
  const std::optional<IpAddress> source = network.source_for(destination);
  if (!source) return wire::NextHop::State::unreachable;
  const wire::NextHop hop = network.next_hop(*source, destination, port.now());
  store(found.source.raw, *source);
  store(found.source_mac, network.status().mac);
  store(found.mac, hop.mac);
  found.vlan_id = hop.vlan_id ? *hop.vlan_id : -1;
  return hop.state;
}

}  // namespace
}  // namespace uroce::lib

using namespace uroce;
using namespace uroce::lib;

int uroce_set_frame_hook(ibv_context* context, FrameHook* hook, void* argument) {
  return errno_of([&] {
    with_port(&required(context, "context"), [&](pmd::Port& port) {
      for (pmd::HookedLink* link : hooked_links(port)) link->set(adapt(context, hook, argument));
    });
  });
}

int uroce_inject_frame(ibv_context* context, uroce_direction direction, const void* frame,
                       size_t size) {
  bool taken = false;
  const int error = errno_of([&] {
    const Bytes bytes(&required(static_cast<const uint8_t*>(frame), "frame"), size);
    const bool sent = direction == UROCE_DIRECTION_TX;
    taken = inject(&required(context, "context"),
                   sent ? pmd::Direction::sent : pmd::Direction::received, bytes);
  });
  if (error != 0 || taken) return error;
  return note_error(ENOBUFS, "too many injected frames are waiting: poll the device");
}

int uroce_query_next_hop(ibv_context* context, const char* address, uroce_next_hop* hop) {
  using enum wire::NextHop::State;
  wire::NextHop::State state = unreachable;
  const int error = errno_of([&] {
    const IpAddress destination = pmd::parse_address(&required(address, "address"));
    uroce_next_hop found{};
    with_port(&required(context, "context"),
              [&](pmd::Port& port) { state = find_next_hop(port, destination, found); });
    write_sized(required(hop, "hop"), found, "uroce_next_hop");
  });
  if (error != 0 || state == resolved) return error;
  if (state == pending) return note_error(EINPROGRESS, "the neighbour has not answered yet");
  return note_error(EHOSTUNREACH, "there is no route to the address, or nobody answers for it");
}
