// What a program sees that watches its memory between any two packets. test/unit/wire/copy_test.cpp
// has what it sees within one.
#include <sys/mman.h>

#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr uint32_t kMtu = 256;

struct DeviceFlags {
  uint32_t a = 0;
  uint32_t b = 0;
};

constexpr uint32_t kStandard = UROCE_DEVICE_TEXTBOOK_RECOVERY | UROCE_DEVICE_NO_CONGESTION_CONTROL;
/// Selective acknowledgement, a standard responder, and two standard ends.
constexpr auto kEndsToTry =
    std::to_array<DeviceFlags>({{}, {.b = kStandard}, {.a = kStandard, .b = kStandard}});

/// One packet arrives in each poll step.
struct SlowConnection {
  explicit SlowConnection(double loss, DeviceFlags flags = {})
      : a(world.add_host({.device = {.flags = flags.a}})),
        b(world.add_host({.device = {.flags = flags.b}})) {
    world.set_poll_interval(1ns);
    world.fabric().set_faults({.loss = loss, .reordering = loss, .back_pressure = 0.5});
  }

  void send(Request request) const { post(qps.a, std::move(request)); }
  void receive(uint64_t id, std::vector<ibv_sge> sges) const {
    post_receive(qps.b, id, std::move(sges));
  }

  World world;
  Host& a;
  Host& b;
  QpPair qps = connected_pair(a, b, {.mtu = IBV_MTU_256, .timeout = 8});
};

/// Whether an aligned word within `memory` has bytes on both sides of `boundary`.
bool splits_a_word(Bytes memory, size_t boundary) {
  return std::ranges::any_of(std::array<size_t, 3>{2, 4, 8}, [&](size_t width) {
    const size_t before = reinterpret_cast<uintptr_t>(memory.data() + boundary) % width;
    return before != 0 && before <= boundary && boundary - before + width <= memory.size();
  });
}

template <class Body>
void for_each_message(Body body, DeviceFlags flags = {}) {
  for (const double loss : {0.0, 0.1}) {
    SlowConnection c(loss, flags);
    for (const uint32_t size :
         {4U, 64U, kMtu + 1, kMtu + 6, 2 * kMtu, 20 * kMtu + 11, 100 * kMtu + 1}) {
      for (size_t offset = 0; offset < 8; ++offset) {
        const Note note("loss ", loss, ", ", size, " bytes at offset ", offset);
        body(c, size, offset);
      }
    }
  }
}

TEST(a_message_appears_in_order_and_in_whole_words) {
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    const Note note("opcode ", opcode);
    for_each_message([opcode](SlowConnection& c, uint32_t size, size_t offset) {
      const bool reads = opcode == IBV_WR_RDMA_READ;
      Buffer& target = reads ? c.a.buffer : c.b.buffer;
      std::vector<uint8_t> message = pattern(size, offset);
      std::ranges::replace(message, 0, 1);
      (reads ? c.b.buffer : c.a.buffer).write(0, message);
      target.write(0, std::vector<uint8_t>(size + 16));
      if (opcode == IBV_WR_SEND) c.receive(1, {target.sge(offset, size + 8)});
      c.send({2,
              opcode,
              {c.a.buffer.sge(reads ? offset : 0, size)},
              c.b.buffer.remote(reads ? 0 : offset)});

      const Bytes memory = Bytes(target.bytes).subspan(offset, size);
      CHECK(c.world.run_until([&] {
        const size_t arrived = std::ranges::find(memory, 0) - memory.begin();
        CHECK_EQ(std::ranges::count(memory, 0), size - arrived);
        CHECK(!splits_a_word(memory, arrived));
        return arrived == size;
      }));
      CHECK(target.holds(offset, message));
      c.a.expect(2);
      if (opcode == IBV_WR_SEND) c.b.expect(1);
    });
  }
}

/// READs `memory`, which the peer calls `remote`, while all of it changes between any two packets.
void check_read_of_changing_memory(SlowConnection& c, MutableBytes memory, Remote remote) {
  uint8_t time = 0;
  const auto change = [&] { std::memset(memory.data(), ++time, memory.size()); };
  change();
  c.send({1, IBV_WR_RDMA_READ, {c.a.buffer.sge(0, memory.size())}, remote});
  std::optional<ibv_wc> completion;
  CHECK(c.world.run_until([&] {
    change();
    return (completion = c.a.poll()).has_value() && completion->wr_id == 1;
  }));
  CHECK_EQ(completion->status, IBV_WC_SUCCESS);
  for (size_t at = 1; at < memory.size(); ++at) {
    if (splits_a_word(memory, at)) CHECK_EQ(c.a.buffer.bytes[at], c.a.buffer.bytes[at - 1]);
  }
}

TEST(a_read_of_changing_memory_takes_each_word_at_one_time) {
  const auto check = [](SlowConnection& c, uint32_t size, size_t offset) {
    check_read_of_changing_memory(c, MutableBytes(c.b.buffer.bytes).subspan(offset, size),
                                  c.b.buffer.remote(offset));
  };
  for (const DeviceFlags flags : kEndsToTry) {
    const Note note("flags ", flags.a, " and ", flags.b);
    for_each_message(check, flags);
  }
}

void check_read_behind_short_read(SlowConnection& c, uint32_t size, size_t offset) {
  c.send({2, IBV_WR_RDMA_READ, {c.a.buffer.sge(size, 8)}, c.b.buffer.remote(0)});
  check_read_of_changing_memory(c, MutableBytes(c.b.buffer.bytes).subspan(offset, size),
                                c.b.buffer.remote(offset));
}

TEST(repeats_of_a_short_read_tear_no_word_of_the_read_behind_it) {
  for_each_message([](SlowConnection& c, uint32_t size, size_t offset) {
    while (std::string_view(status_of(c.qps.a).recovery) != "selective") {
      c.send({3, IBV_WR_RDMA_WRITE, {c.a.buffer.sge(0, 16 * kMtu)}, c.b.buffer.remote(0)});
      c.a.expect(3);
    }
    check_read_behind_short_read(c, size, offset);
  });
}

TEST(repeats_of_a_short_read_tear_no_word_on_a_new_connection) {
  const auto check = [](SlowConnection& c, uint32_t size, size_t offset) {
    c.world.fabric().set_faults(
        {.loss = 0.15, .duplication = 0.2, .reordering = 0.3, .back_pressure = 0.5});
    // This many connections take too long in steps of 1 ns.
    c.world.set_poll_interval(1us);
    for (int i = 0; i < 4; ++i) {
      c.qps = connected_pair(c.a, c.b, {.mtu = IBV_MTU_256, .timeout = 8});
      check_read_behind_short_read(c, size, offset);
    }
  };
  for (const DeviceFlags flags : kEndsToTry) {
    const Note note("flags ", flags.a, " and ", flags.b);
    for_each_message(check, flags);
  }
}

TEST(a_read_keeps_words_whole_though_the_iova_hides_their_alignment) {
  for_each_message([](SlowConnection& c, uint32_t size, size_t offset) {
    const MutableBytes memory = MutableBytes(c.b.buffer.bytes).subspan(offset, size);
    const ibv_mr* region =
        must(uroce_reg_mr(c.b.pd, memory.data(), size, kFullAccess | IBV_ACCESS_ZERO_BASED));
    check_read_of_changing_memory(c, memory, {0, region->rkey});
  });
}

TEST(each_unaligned_read_takes_its_words_anew) {
  for_each_message([](SlowConnection& c, uint32_t size, size_t offset) {
    const std::vector<uint8_t> message = pattern(size, offset);
    c.b.buffer.write(offset, message);
    c.send({1, IBV_WR_RDMA_READ, {c.a.buffer.sge(3, size)}, c.b.buffer.remote(offset)});
    c.a.expect(1);
    CHECK(c.a.buffer.holds(3, message));
  });
}

TEST(buffers_may_end_anywhere_around_the_end_of_a_packet) {
  const SlowConnection c(0);
  const std::vector<uint8_t> message = pattern(3 * kMtu);
  c.a.buffer.write(0, message);
  for (uint32_t first = kMtu - 9; first <= kMtu + 9; ++first) {
    for (size_t offset = 0; offset < 8; ++offset) {
      const Note note("a first buffer of ", first, " bytes, at offset ", offset);
      c.b.buffer.write(0, std::vector<uint8_t>(8192));
      c.receive(1, {c.b.buffer.sge(offset, first), c.b.buffer.sge(2048 + offset, 3),
                    c.b.buffer.sge(4096 + offset, 3 * kMtu)});
      c.send({.id = 2, .sges = {c.a.buffer.sge(0, 3 * kMtu)}});
      c.b.expect(1);
      c.a.expect(2);
      std::vector<uint8_t> expected(8192);
      std::copy_n(message.data(), first, &expected[offset]);
      std::copy_n(&message[first], 3, &expected[2048 + offset]);
      std::copy(message.begin() + first + 3, message.end(), &expected[4096 + offset]);
      CHECK(c.b.buffer.holds(0, expected));
    }
  }
}

TEST(an_unaligned_read_that_meets_a_fault_fails) {
  const Pages pages(2 * Pages::kSize);
  const TwoHosts net;
  const ibv_mr* region = must(uroce_reg_mr(net.b.pd, pages.data(), 2 * Pages::kSize, kFullAccess));
  pages.protect(1, PROT_NONE);
  const Request read{
      0, IBV_WR_RDMA_READ, {net.a.buffer.sge(0, 5000)}, remote_of(region, Pages::kSize - 2501)};
  CHECK_EQ(outcome(net.a, net.b, read), IBV_WC_REM_ACCESS_ERR);
}

}  // namespace
}  // namespace uroce::test
