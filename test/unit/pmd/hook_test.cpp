#include "test/unit/pmd/virtual_host.h"

namespace uroce::pmd {
namespace {

Octets outgoing(uint8_t mark) { return roce(kUs, kPeer, mark); }
Octets incoming(uint8_t mark) { return roce(kPeer, kUs, mark); }

// Drops the frames marked 2, and doubles those marked 3.
bool meddle(HookedLink& link, Direction direction, Bytes frame) {
  if (frame.back() == 3) CHECK(link.inject(direction, frame));
  return frame.back() != 2;
}

}  // namespace

TEST(a_hook_drops_and_adds_frames_in_place) {
  VirtualHost host;
  host.link.hooked().set(meddle);
  offer(host.link, {outgoing(1), outgoing(2), outgoing(3), outgoing(4)}, host.now);
  CHECK(host.take_sent() == Frames({outgoing(1), outgoing(3), outgoing(3), outgoing(4)}));

  for (const uint8_t mark : {1, 2, 3, 4}) host.adapter.incoming.push_back({incoming(mark)});
  host.run(2ms);
  CHECK(host.delivered == Frames({incoming(1), incoming(3), incoming(3), incoming(4)}));
}

TEST(a_hook_sees_a_stripped_tag_back_in_its_frame) {
  VirtualHost host(usual_settings("", "", 7));
  Octets seen;
  host.link.hooked().set([&](HookedLink&, Direction, Bytes frame) {
    seen.assign(frame.begin(), frame.end());
    return true;
  });
  host.inject(incoming(1), 0x6007);
  CHECK_EQ(seen, tagged(incoming(1), 0x6007));
  CHECK(host.delivered == Frames({seen}));
}

TEST(injection_leaves_room_for_a_burst_and_loses_nothing) {
  VirtualHost host;
  size_t taken = 0;
  host.link.hooked().set([&](HookedLink& link, Direction direction, Bytes) {
    while (link.inject(direction, incoming(9))) ++taken;
    return true;
  });
  host.adapter.incoming.assign(wire::kBurstSize, {incoming(1)});
  host.run(10ms);
  CHECK(taken > wire::kBurstSize);
  CHECK_EQ(static_cast<size_t>(std::ranges::count(host.delivered, incoming(9))), taken);
  CHECK_EQ(host.delivered.size(), taken + wire::kBurstSize);
}

TEST(an_injected_frame_waits_for_the_port_and_needs_no_hook) {
  VirtualHost host;
  host.adapter.room = 0;
  CHECK(host.link.hooked().inject(Direction::sent, outgoing(5)));
  host.run(2ms);
  host.adapter.room = 1;
  host.poll();
  CHECK_EQ(host.only_sent(), outgoing(5));
  CHECK(host.link.hooked().idle());
  check_refused(EMSGSIZE, "1519 bytes",
                [&] { host.link.hooked().inject(Direction::sent, Octets(1519)); });
}

}  // namespace uroce::pmd
