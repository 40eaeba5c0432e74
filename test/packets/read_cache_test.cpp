// What a standard READ returns when it is asked for again, and its memory has changed.
#include "roce/resource/read_cache.h"

#include "test/packets/script.h"

namespace uroce::packets {
namespace {

constexpr uint32_t kMostCopied = roce::ReadCache::kMostCopiedBytes;

struct ChangingMemory : Script {
  explicit ChangingMemory(uint32_t size = 8 * kMtu) : memory(host.add_buffer(size)) {}

  /// Fills the memory with `value`, and returns the payloads of the answer to a READ.
  std::vector<Data> answer(uint8_t value, int32_t psn, uint32_t offset, uint32_t length) {
    std::ranges::fill(memory.bytes, value);
    in(read(psn, memory.remote(offset), length));
    world.run_for(10ms);
    std::vector<Data> payloads;
    for (const Packet& packet : take_all()) payloads.push_back(packet.payload);
    return payloads;
  }

  test::Buffer& memory;
};

/// The last packet of a READ at offset 3, which starts with 5 bytes of a shared word.
Data last_packet(uint8_t shared_word, uint8_t rest) {
  Data payload(kMtu, rest);
  std::fill_n(payload.begin(), 5, shared_word);
  return payload;
}

TEST(a_standard_read_keeps_its_shared_words_however_long_it_is) {
  constexpr uint32_t kLength = 20'000 * kMtu;
  ChangingMemory s(kLength + 3);
  CHECK_EQ(s.answer(1, 0, 3, kLength).size(), 20'000);
  const Data payload = s.answer(2, 1, 3 + kMtu, kMtu).at(0);
  CHECK_EQ(payload.at(4), 1);
  CHECK_EQ(payload.at(5), 2);
}

TEST(a_repeated_short_read_is_no_newer_than_the_shared_words_behind_it) {
  ChangingMemory s;
  s.answer(1, 0, 0, 8);
  s.answer(2, 1, 3, 2 * kMtu);
  CHECK(s.answer(3, 0, 0, 8).at(0) == Data(8, 2));
  CHECK(s.answer(4, 1, 3, 2 * kMtu).at(1) == last_packet(2, 4));
}

TEST(a_repeated_long_read_is_no_newer_than_the_copied_short_read_behind_it) {
  for (const uint32_t offset : {0, 3}) {
    ChangingMemory s;
    s.answer(1, 0, offset, 2 * kMtu);
    s.answer(1, 2, 0, 8);
    s.answer(2, 3, 3, 2 * kMtu);
    CHECK(s.answer(3, 0, offset, 2 * kMtu).at(1) == last_packet(offset == 0 ? 2 : 1, 2));
    CHECK(s.answer(4, 2, 0, 8).at(0) == Data(8, 2));
    CHECK(s.answer(5, 3, 3, 2 * kMtu).at(1) == last_packet(2, 5));
  }
}

TEST(a_short_read_with_no_shared_words_behind_it_reads_anew) {
  ChangingMemory s;
  s.answer(1, 0, 3, 2 * kMtu);
  s.answer(1, 2, 0, 8);
  CHECK(s.answer(2, 2, 0, 8).at(0) == Data(8, 2));
}

TEST(behind_a_read_too_long_to_copy_the_words_are_read_anew_only_at_a_restart) {
  constexpr int32_t kShort = kMostCopied / kMtu;
  ChangingMemory s(kMostCopied);
  s.answer(1, 0, 0, kMostCopied);
  s.answer(1, kShort, 0, 8);
  s.answer(1, kShort + 1, 3, 2 * kMtu);
  CHECK(s.answer(2, 0, 0, kMostCopied).at(0) == Data(kMtu, 2));
  CHECK(s.answer(3, kShort, 0, 8).at(0) == Data(8, 3));
  CHECK(s.answer(4, kShort + 2, 3 + kMtu, kMtu).at(0) == last_packet(1, 4));
  CHECK(s.answer(5, kShort + 1, 3, 2 * kMtu).at(1) == last_packet(5, 5));
  CHECK(s.answer(6, kShort, 0, 8).at(0) == Data(8, 5));
}

TEST(a_copied_read_is_refused_once_its_key_has_gone) {
  ChangingMemory s;
  ibv_mr* region =
      test::must(uroce_reg_mr(s.host.pd, s.memory.bytes.data(), 8, IBV_ACCESS_REMOTE_READ));
  const Packet short_read = read(0, {s.memory.address(0), region->rkey}, 8);
  s.in(short_read);
  s.take_all();
  s.answer(1, 1, 3, 2 * kMtu);
  test::must(uroce_dereg_mr(region));
  s.in(short_read);
  CHECK(s.take_all().at(0).payload.empty());
}

TEST(shared_words_go_with_their_resource_or_when_their_psns_come_round_again) {
  alignas(8) const std::array<uint8_t, 64> memory{};
  const Bytes range = Bytes(memory).subspan(3, 32);
  const auto is_kept = [&](uint32_t oldest_number, PsnRange reused) {
    roce::ReadCache cache;
    CHECK(cache.add({7, {Psn(10), 2}, range, 16}));
    cache.remove(oldest_number, reused);
    return cache.find(Psn(11), &range[16]) != nullptr;
  };
  CHECK(is_kept(7, {Psn(12), 5}));
  CHECK(is_kept(7, {Psn(5), 5}));
  CHECK(!is_kept(8, {Psn(12), 5}));
  CHECK(!is_kept(7, {Psn(5), 6}));
  CHECK(!is_kept(7, {Psn(11), 1}));
}

}  // namespace
}  // namespace uroce::packets
