// The frames of one burst go through each stage together, and so do the requests of one list. Each
// must be judged as if it had come alone.
#include <sys/mman.h>
#include <unistd.h>

#include "roce/wire/icrc.h"
#include "test/packets/script.h"

namespace uroce::packets {
namespace {

/// All that can be seen of a responder after `frames`.
struct Seen {
  std::vector<uint8_t> memory;
  std::vector<uint64_t> counts;
  bool operator==(const Seen&) const = default;
};

template <class Spoil>
Seen outcome_of(uint8_t gid, bool in_one_burst, Spoil spoil) {
  Script s({.gid = gid});
  s.post_receive(1, 2 * kMtu, 4 * kMtu);
  std::vector<Packet> packets = write_packets(1, s.landing.remote(8), 2);
  packets.insert(packets.begin(), write_only(0, bytes(8), s.landing.remote()));
  std::ranges::copy(send_packets(3, 2), std::back_inserter(packets));
  std::vector<Frame> frames;
  spoil(s, packets, frames);
  for (Frame& frame : frames) {
    s.host.station.inject(std::move(frame));
    if (!in_one_burst) s.world.run_for(4us);
  }
  s.world.run_for(4us);
  s.take_all();
  const uroce_qp_status status = test::status_of(s.qp);
  Seen seen{s.landing.bytes, {status.expected_psn, status.msn, status.vendor_err}};
  while (const auto wc = s.host.poll())
    seen.counts.insert(seen.counts.end(), {wc->status, wc->byte_len});
  for (const char* name : {"rx_icrc_errors", "rx_malformed", "rx_not_roce", "rx_bad_version",
                           "rx_unknown_qp", "rx_wrong_source", "rx_pkey_violations",
                           "key_violations", "rx_bytes", "rx_rc_write_last_packets"}) {
    seen.counts.push_back(s.counter(name));
  }
  while (s.host.poll_event()) continue;
  return seen;
}

TEST(a_changed_header_has_the_same_effect_in_a_burst_as_alone) {
  for (const uint8_t gid : {test::kIpv4Gid, test::kIpv6Gid}) {
    const size_t ip_size = gid == test::kIpv4Gid ? 20 : 40;
    // The second frame has a RETH, and the fourth begins the SEND.
    for (const size_t victim : {1, 3}) {
      for (size_t at = 12; at < 14 + ip_size + 8 + 12 + 16; ++at) {
        const test::Note note("GID ", gid, ", frame ", victim, ", byte ", at);
        const auto spoil = [&](Script& s, const std::vector<Packet>& packets,
                               std::vector<Frame>& frames) {
          for (const Packet& packet : packets) frames.push_back(s.frame_of(packet));
          Frame& frame = frames[victim];
          frame[at] ^= at % 2 == 0 ? 0x10 : 0x01;
          wire::seal(&frame[14], frame.size() - 14 - 4);
        };
        // Where a changed address leads depends on where the buffer lies.
        if (victim == 1 && at >= 14 + ip_size + 20 && at < 14 + ip_size + 28) continue;
        CHECK(outcome_of(gid, true, spoil) == outcome_of(gid, false, spoil));
      }
    }
  }
}

TEST(a_bad_icrc_or_a_write_out_of_bounds_in_mid_burst_stops_it_there) {
  for (const bool corrupts : {true, false}) {
    Script s;
    const auto size = static_cast<uint32_t>(s.landing.bytes.size());
    for (int32_t psn = 0; psn < 4; ++psn) {
      const uint32_t offset = psn == 2 && !corrupts ? size - 7 : psn * 8;
      Frame frame = s.frame_of(write_only(psn, bytes(8), s.landing.remote(offset)));
      if (psn == 2 && corrupts) frame.back() ^= 1;
      s.host.station.inject(frame);
    }
    s.world.run_for(4us);
    s.out(nak(2, corrupts ? kSequence : kRemoteAccess));
    CHECK(s.landing.holds(8, bytes(8)));
    CHECK(s.landing.holds(16, Data(size - 16)));
  }
}

void post_list(const Script& s, std::vector<test::Request> requests) {
  std::vector<ibv_send_wr> list;
  list.reserve(requests.size());
  for (test::Request& request : requests) list.push_back(test::work_request(request));
  for (size_t i = 1; i < list.size(); ++i) list[i - 1].next = &list[i];
  ibv_send_wr* refused = nullptr;
  CHECK_EQ(ibv_post_send(s.qp, list.data(), &refused), 0);
}

test::Request small_send(const Script& s, uint32_t index, unsigned flags = IBV_SEND_SIGNALED) {
  return {.id = index, .sges = {s.source.sge(index * kMtu, 8)}, .flags = flags};
}

TEST(the_requests_of_a_list_each_keep_their_own_data_target_and_flags) {
  Script s;
  const auto target = [](uint32_t i) { return Remote{0x1000 + i * 8, 70 + i}; };
  std::vector<test::Request> requests;
  requests.reserve(3);
  for (uint32_t i = 0; i < 3; ++i) {
    requests.push_back({i, IBV_WR_RDMA_WRITE, {s.source.sge(i * kMtu, 8)}, target(i)});
  }
  requests.insert(requests.end(),
                  {small_send(s, 3), small_send(s, 4), small_send(s, 5, IBV_SEND_SOLICITED)});
  post_list(s, requests);
  s.out({write_only(0, chunk(0, 8), target(0)), write_only(1, chunk(1, 8), target(1)),
         write_only(2, chunk(2, 8), target(2)), send(kOnly, 3, chunk(3, 8)),
         send(kOnly, 4, chunk(4, 8)), send(kOnly, 5, chunk(5, 8)).with(&Packet::solicited, true)});
  s.in(ack(5));
  for (uint64_t id = 0; id < 5; ++id) s.completes(id);
  s.no_completion();
}

TEST(a_request_in_a_list_with_a_wrong_key_or_out_of_bounds_fails_in_its_turn) {
  for (const bool has_wrong_key : {true, false}) {
    Script s;
    std::vector requests{small_send(s, 0), small_send(s, 1), small_send(s, 2)};
    ibv_sge& sge = requests[2].sges[0];
    if (has_wrong_key) sge.lkey ^= 1;
    if (!has_wrong_key) sge.addr = s.source.sge(0, 8).addr + s.source.bytes.size() - 7;
    post_list(s, requests);
    s.out({send(kOnly, 0, chunk(0, 8)), send(kOnly, 1, chunk(1, 8))});
    s.in(ack(1));
    s.completes(0);
    s.completes(1);
    s.completes(2, IBV_WC_LOC_PROT_ERR);
    while (s.host.poll_event()) continue;
  }
}

TEST(a_list_stops_where_the_credits_end) {
  Script s;
  post_list(s, {small_send(s, 0, 0)});
  s.out(send(kOnly, 0, chunk(0, 8)));
  s.in(ack(0).credits(2));
  post_list(s, {small_send(s, 1, 0), small_send(s, 2, 0), small_send(s, 3, 0)});
  s.out({send(kOnly, 1, chunk(1, 8)), send(kOnly, 2, chunk(2, 8))});
  s.in(ack(1).credits(2));
  s.out(send(kOnly, 3, chunk(3, 8)));
}

// The fault comes when the run is sealed, after its later packets have been built.
TEST(unmapped_memory_in_mid_list_ends_the_run_at_its_request) {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC}) {
    Script s({.type = type}, {.device = {.flags = UROCE_DEVICE_GUARD_MEMORY}});
    const size_t page = sysconf(_SC_PAGESIZE);
    void* memory = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const ibv_mr* region = uroce_reg_mr(s.host.pd, memory, page, 0);
    CHECK_EQ(mprotect(memory, page, PROT_NONE), 0);
    std::vector requests{small_send(s, 0), small_send(s, 1), small_send(s, 2)};
    requests[1].sges = {{reinterpret_cast<uintptr_t>(memory), 8, region->lkey}};
    post_list(s, requests);
    s.out(send(kOnly, 0, chunk(0, 8)));
    if (type == IBV_QPT_RC) s.in(ack(0));
    s.completes(0);
    s.completes(1, IBV_WC_LOC_PROT_ERR);
    s.completes(2, IBV_WC_WR_FLUSH_ERR);
    CHECK_EQ(s.counter("tx_packets"), 1);
    CHECK_EQ(test::counter(s.qp, "tx_packets"), 1);
    munmap(memory, page);
  }
}

// The request before the fault must end first, and Soft-RoCE acknowledges only on request.
TEST(the_last_packet_before_a_fault_asks_for_an_ack) {
  Script s({}, {}, Manner::adaptive);
  post_list(s, {small_send(s, 0, 0)});
  s.out(send(kOnly, 0, chunk(0, 8)));
  s.in(ack(0));
  const size_t page = sysconf(_SC_PAGESIZE);
  void* memory = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const ibv_mr* region = uroce_reg_mr(s.host.pd, memory, page, 0);
  CHECK_EQ(mprotect(memory, page, PROT_NONE), 0);
  std::vector requests{small_send(s, 1, 0), small_send(s, 2)};
  requests[1].sges = {{reinterpret_cast<uintptr_t>(memory), 8, region->lkey}};
  post_list(s, requests);
  s.out(send(kOnly, 1, chunk(1, 8)).ask());
  s.in(ack(1));
  s.completes(2, IBV_WC_LOC_PROT_ERR);
  munmap(memory, page);
}

}  // namespace
}  // namespace uroce::packets
