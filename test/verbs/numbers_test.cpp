// QP numbers and keys: that they cannot be guessed, and rest before they are used again.
#include <map>
#include <set>

#include "lib/device/device.h"
#include "test/verbs/fixture.h"

namespace uroce::test {
namespace {

constexpr QpConfig kSmallQp{.cap = {1, 1, 1, 1}};

/// Fails unless `numbers`, of `bits` bits each, look as if they had been drawn one by one at
/// random.
void check_scattered(const std::vector<uint32_t>& numbers, int bits) {
  const auto check_half_set = [&](auto value_at) {
    for (int bit = 0; bit < bits; ++bit) {
      const Note note("bit ", bit);
      size_t set = 0;
      for (size_t i = 1; i < numbers.size(); ++i) set += value_at(i) >> bit & 1;
      CHECK(set > numbers.size() * 4 / 10);
      CHECK(set < numbers.size() * 6 / 10);
    }
  };
  check_half_set([&](size_t i) { return numbers[i]; });
  check_half_set([&](size_t i) { return numbers[i] ^ numbers[i - 1]; });
  std::set<uint32_t> top_halves;
  for (const uint32_t number : numbers) top_halves.insert(number >> (bits - 16));
  CHECK(top_halves.size() > numbers.size() * 9 / 10);
}

/// Has 4 numbers in a block, so that a test can use them all.
struct SmallPool {
  static constexpr int kBits = 18;
  static constexpr uint32_t kSize = 1U << kBits;

  /// Fails if the number is in use or has not rested.
  uint32_t take() {
    const uint32_t number = pool.take([&](uint32_t each) { return rests_until[each] != kNever; });
    CHECK(rests_until[number] <= now);
    rests_until[number] = kNever;
    return number;
  }

  void give_back(uint32_t number, Duration rest) {
    pool.give_back(number, rest);
    rests_until[number] = now + rest;
  }

  Time now{};
  std::vector<Time> rests_until = std::vector<Time>(kSize);
  roce::NumberPool pool{
      std::make_unique<roce::LocalLedger>(Permutation(kBits, 1), [this] { return now; }), kBits,
      "numbers"};
};

TEST(a_permutation_has_an_inverse_at_every_width) {
  for (const int bits : {16, 24, 32}) {
    const Permutation permutation(bits, 7);
    Random random(1);
    for (int count = 0; count < 10'000; ++count) {
      const auto number = static_cast<uint32_t>(random.next() >> (64 - bits));
      CHECK_EQ(uint64_t{permutation.forward(number)} >> bits, 0);
      CHECK_EQ(permutation.inverse(permutation.forward(number)), number);
    }
  }
}

TEST(the_table_of_numbers_agrees_with_a_map) {
  std::array<int, 600> objects{};
  roce::IdMap table;
  std::map<uint32_t, void*> model;
  Random random(1);
  const Permutation scatter(24, 1);
  for (int step = 0; step < 100'000; ++step) {
    const uint32_t index = random.below(objects.size());
    const uint32_t id = scatter.forward(index);
    CHECK(table.find(id) == (model.contains(id) ? model[id] : nullptr));
    if (model.erase(id) != 0) {
      table.erase(id);
    } else {
      table.put({.id = id, .object = model[id] = &objects[index]});
    }
    CHECK_EQ(table.size(), model.size());
  }
}

TEST(qp_numbers_and_keys_are_scattered_over_their_whole_range) {
  const Loopback device;
  uint64_t word = 0;
  std::vector<uint32_t> numbers;
  std::vector<uint32_t> keys;
  for (int count = 0; count < 2000; ++count) {
    numbers.push_back(device.create_qp(kSmallQp)->qp_num);
    keys.push_back(device.reg(&word, sizeof word)->rkey);
  }
  check_scattered(numbers, 24);
  check_scattered(keys, 32);
}

TEST(churn_repeats_no_qp_number_and_no_key) {
  const Loopback device;
  std::set<uint32_t> numbers;
  std::set<uint32_t> key_indexes;
  for (int count = 0; count < 50'000; ++count) {
    ibv_qp* qp = device.create_qp(kSmallQp);
    ibv_mw* window = must(ibv_alloc_mw(device.pd, IBV_MW_TYPE_2));
    CHECK(numbers.insert(qp->qp_num).second);
    CHECK(key_indexes.insert(window->rkey >> 8).second);
    must(uroce_destroy_qp(qp));
    must(ibv_dealloc_mw(window));
  }
}

TEST(predictable_numbers_stay_small_under_churn) {
  const Loopback device({.flags = UROCE_DEVICE_PREDICTABLE_IDS});
  uint64_t word = 0;
  std::set<uint32_t> keys;
  for (int count = 0; count < 2000; ++count) {
    ibv_qp* qp = device.create_qp(kSmallQp);
    ibv_mr* mr = device.reg(&word, sizeof word);
    CHECK(qp->qp_num < 256);
    CHECK(mr->rkey <= UINT16_MAX);
    CHECK(keys.insert(mr->rkey).second);
    must(uroce_destroy_qp(qp));
    must(uroce_dereg_mr(mr));
  }
}

TEST(a_send_that_is_retried_to_a_destroyed_qp_reaches_no_later_one) {
  TwoHosts net;
  const QpPair old = connected_pair(net.a, net.b);
  must(uroce_destroy_qp(old.b));
  post(old.a, {.id = 1, .sges = {net.a.buffer.sge(0, 8)}});
  for (int count = 0; count < 1000; ++count) {
    ibv_qp* later = create_qp(net.b, kSmallQp);
    connect(later, kSmallQp, {net.a.station.address(), old.a->qp_num});
    post_receive(later, 2, {net.b.buffer.sge(0, 8)});
    net.world.run_for(500us);
    CHECK_EQ(counter(later, "rx_packets"), 0);
    must(uroce_destroy_qp(later));
  }
}

TEST(a_key_that_is_freed_just_ahead_of_the_cycle_is_passed_over) {
  const roce::IdPolicy policy{[] { return 1; }};
  int object = 0;
  roce::IdTable<int> same_seed(policy, 1);
  roce::IdTable<int> table(policy, 1);
  const uint32_t next = same_seed.add(object);
  CHECK(table.add_as(next, object));
  table.remove(next);
  CHECK(table.find(next) == nullptr);
  CHECK_EQ(table.add(object), same_seed.add(object));
}

TEST(a_pool_whose_numbers_all_rest_refuses_until_their_time_is_up) {
  SmallPool small;
  for (uint32_t count = 0; count < SmallPool::kSize; ++count) small.give_back(small.take(), 1min);
  small.now += 59s;
  int error = 0;
  try {
    small.take();
  } catch (const Error& refusal) {
    error = refusal.code();
  }
  CHECK_EQ(error, EAGAIN);
  small.now += 1s;
  small.take();
}

TEST(a_number_rests_whatever_the_lifetimes_of_those_around_it) {
  SmallPool small;
  Random random(1);
  std::vector<uint32_t> long_lived;
  for (uint32_t count = 0; count < 4 * SmallPool::kSize; ++count) {
    small.now += 1ms;
    uint32_t number = small.take();
    if (random.chance(0.1)) {
      long_lived.push_back(number);
      if (long_lived.size() < 8000) continue;
      std::swap(long_lived[random.below(8000)], long_lived.back());
      number = long_lived.back();
      long_lived.pop_back();
    }
    small.give_back(number, random.chance(0.5) ? 1s : 5s);
  }
}

/// Notes the rest of the last block that was released.
class NotingLedger final : public roce::BlockLedger {
 public:
  explicit NotingLedger(Duration& rest) : rest_(rest) {}

  const Permutation& permutation() override { return identity_; }
  [[nodiscard]] Time now() const override { return {}; }
  std::optional<uint32_t> claim_next() override { return ++last_claimed_; }
  bool claim(uint32_t /*block*/) override { return true; }
  void release(uint32_t /*block*/, Time rests_until) noexcept override {
    rest_ = rests_until - now();
  }

 private:
  Duration& rest_;
  Permutation identity_;
  uint32_t last_claimed_ = 0;
};

TEST(a_qps_number_rests_for_as_long_as_its_peer_may_retry) {
  struct Case {
    std::optional<uint8_t> timeout;
    Duration rest;
  };
  for (const auto& [timeout, expected] :
       {Case{{}, 5s}, Case{14, 121s}, Case{22, 258s}, Case{31, 10min}}) {
    const Loopback device;
    Duration rest{};
    lib::Device::of(device.context).resources().qps.share(std::make_unique<NotingLedger>(rest));
    ibv_qp* qp = device.create_qp(kSmallQp);
    if (timeout) connect(qp, {.timeout = *timeout}, {loopback_address(), qp->qp_num});
    move_to(qp, IBV_QPS_RESET);
    must(uroce_destroy_qp(qp));
    for (int count = 0; count < 256; ++count) must(uroce_destroy_qp(device.create_qp(kSmallQp)));
    CHECK_EQ(rest, expected);
  }
}

}  // namespace
}  // namespace uroce::test
