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

test::Fate disturb_sack(Input& input, test::Fabric& fabric, test::Frame& frame) {
  wire::Packet packet;
  CHECK_EQ(wire::parse(frame, packet), wire::Verdict::good);
  const uint32_t fate = input.below(16);
  if (fate == 1) fabric.owner_of(packet.destination())->inject(frame, input.duration(18));
  const bool is_extension = packet.size() != 0 && (packet.bth.qp() == kManagementQp ||
                                                   packet.info->operation == wire::Operation::ack);
  if (is_extension && fate >= 8) {
    uint8_t* ip = &frame[packet.ip_header.data() - frame.data()];
    const MutableBytes payload(&frame[packet.payload.data() - frame.data()], packet.size());
    input.spoil(payload, 64);
    check_sack_parser(payload);
    const auto covered = static_cast<size_t>(payload.data() + payload.size() - ip);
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
  b.buffer.write(0, data);
  world.fabric().set_filter([&](test::Station& /*sender*/, test::Frame& frame) {
    return disturb_sack(input, world.fabric(), frame);
  });

  const uint8_t reads = input.number();
  const auto is_read = [reads](uint32_t id) { return (reads >> id & 1) != 0; };
  for (uint32_t id = 0; id < kSackRequests; ++id) {
    const uint32_t to = (id + 1) * kSackMessage;
    test::post(qps.a, {id,
                       is_read(id) ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
                       {a.buffer.sge(is_read(id) ? to : 0, kSackMessage)},
                       b.buffer.remote(is_read(id) ? 0 : to)});
  }
  // An input may drop every try of a packet, and then the retries rightly run out.
  for (uint32_t id = 0; id < kSackRequests; ++id) {
    const ibv_wc wc = a.completion();
    CHECK_EQ(wc.wr_id, id);
    if (wc.status == IBV_WC_RETRY_EXC_ERR) return;
    CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    CHECK((is_read(id) ? a : b).buffer.holds((id + 1) * kSackMessage, data));
  }
}

[[maybe_unused]] const bool kSackAdded = add_target("sack", {run_sack, random_seed});

}  // namespace
}  // namespace uroce::fuzz
