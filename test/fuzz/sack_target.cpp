// Two QPs that have agreed on selective acknowledgement WRITE and READ. The input feeds the
// parsers, and loses, repeats and changes the extension's packets, which keep their right nonces.
#include "roce/wire/icrc.h"
#include "roce/wire/packet.h"
#include "roce/wire/sack.h"
#include "test/fuzz/target.h"
#include "test/support/post.h"
#include "test/support/world.h"

namespace uroce::fuzz {
namespace {

constexpr uint32_t kSackMessage = 10'000;
constexpr uint32_t kSackRequests = 8;

void check_sack_parser(Bytes payload) {
  std::array<PsnRange, wire::Sack::kMostRanges> ranges;
  wire::Sack::Buffer buffer;
  if (const auto sack = wire::decode_sack(payload, ranges)) {
    CHECK(std::ranges::equal(wire::encode(*sack, buffer), payload));
  }
  if (const auto agreement = wire::decode_agreement(payload)) {
    CHECK(wire::decode_agreement(wire::encode(*agreement)).has_value());
  }
}

/// Picks bytes of the packet that belong to the extension, and says if they are a part's flags.
MutableBytes extension_of(Input& input, test::Frame& frame, const wire::Packet& packet,
                          bool& has_forged_part) {
  const auto at = [&](const uint8_t* byte) { return &frame[byte - frame.data()]; };
  const wire::Operation operation = packet.info().operation;
  uint8_t* reserved_bits = at(packet.transport + offsetof(wire::Bth, ack_request_and_psn));
  if (operation == wire::Operation::read_response && packet.info().has(wire::Header::aeth)) {
    *reserved_bits |= wire::kHostDelayInAeth >> 24;
    return {at(packet.transport + packet.info().offset(wire::Header::aeth) + 1), 3};
  }
  if (operation == wire::Operation::read && packet.size() != 0 && input.below(32) == 0) {
    has_forged_part = true;
    return {reserved_bits, 1};
  }
  const bool has_extension = packet.bth.qp() == kManagementQp ||
                             operation == wire::Operation::ack ||
                             operation == wire::Operation::read;
  return {at(packet.payload.data()), has_extension ? packet.size() : 0};
}

test::Fate disturb_sack(Input& input, test::Fabric& fabric, test::Frame& frame,
                        bool& has_forged_part) {
  wire::Packet packet;
  CHECK_EQ(wire::parse(frame, packet), wire::Verdict::good);
  const uint32_t fate = input.below(16);
  if (fate == 1) fabric.owner_of(packet.destination())->inject(frame, input.duration(18));
  if (fate >= 8) {
    const MutableBytes extension = extension_of(input, frame, packet, has_forged_part);
    if (!extension.empty()) input.spoil(extension, 64);
    check_sack_parser(extension);
    uint8_t* ip = &frame[packet.ip - frame.data()];
    const auto covered =
        static_cast<size_t>(packet.payload.data() + packet.size() + packet.bth.pad() - ip);
    store(ip + covered, wire::icrc({ip, covered}));
  }
  return fate == 2 || fate == 3 ? test::Fate::drop : test::Fate::pass;
}

void run_sack(Input input) {
  check_sack_parser(input.take(input.below(160)));
  test::World world;
  test::Host& a = world.add_host();
  test::Host& b = world.add_host();
  const test::QpPair qps = test::connected_pair(a, b, {.mtu = IBV_MTU_256, .psn = 0xFFFFC0});
  const std::vector<uint8_t> data = test::pattern(kSackMessage);
  a.buffer.write(0, data);
  // The responses to an unaligned READ overlap.
  const uint32_t source = input.below(8);
  b.buffer.write(source, data);
  bool has_forged_part = false;
  world.fabric().set_filter([&](test::Station& /*sender*/, test::Frame& frame) {
    return disturb_sack(input, world.fabric(), frame, has_forged_part);
  });

  const uint8_t reads = input.number();
  const auto is_read = [reads](uint32_t id) { return (reads >> id & 1) != 0; };
  for (uint32_t id = 0; id < kSackRequests; ++id) {
    const uint32_t to = (id + 2) * kSackMessage;
    test::post(qps.a, {id,
                       is_read(id) ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                       {a.buffer.sge(is_read(id) ? to : 0, kSackMessage)},
                       b.buffer.remote(is_read(id) ? source : to)});
  }
  // An input may drop every try of a packet, and then the retries rightly run out.
  for (uint32_t id = 0; id < kSackRequests; ++id) {
    const ibv_wc wc = a.completion();
    CHECK_EQ(wc.wr_id, id);
    if (wc.status == IBV_WC_RETRY_EXC_ERR) return;
    // A part that is made to look unordered draws a response which acknowledges the requests before
    // it, just as a forged ACK would. Then the requests need only end, in order.
    if (has_forged_part) continue;
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    CHECK((is_read(id) ? a : b).buffer.holds((id + 2) * kSackMessage, data));
  }
}

[[maybe_unused]] const bool kSackAdded = add_target("sack", {run_sack, random_seed});

}  // namespace
}  // namespace uroce::fuzz
