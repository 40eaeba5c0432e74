#include "test/verbs/loopback.h"

#include <atomic>

#include "lib/device/open.h"

namespace uroce::test {
namespace {

using namespace std::chrono_literals;

constexpr MacAddress kMac{{2, 0, 0, 0, 0, 1}};

// It needs no lock, as only the engine's owner calls a link or a network.
class LoopbackPort final : public pmd::Port, wire::Link, wire::Network {
 public:
  wire::Link& link() override { return *this; }
  wire::Network& network() override { return *this; }
  [[nodiscard]] Time now() const override {
    return Time(ticks_.fetch_add(1, std::memory_order_relaxed) * 1us);
  }
  void append_counters(std::vector<pmd::NamedCount>& /*counts*/) const override {}

 private:
  static constexpr size_t kSlots = 4 * wire::kBurstSize;

  struct Slot {
    std::array<uint8_t, wire::kMaxFrameSize> bytes;
    uint32_t size;
  };

  std::span<const wire::RxFrame> receive(Time /*now*/) override {
    freed_ = received_;
    const size_t count = std::min(sent_ - received_, wire::kBurstSize);
    for (size_t i = 0; i < count; ++i) {
      const Slot& slot = slots_[received_++ % kSlots];
      rx_burst_[i] = {slot.bytes.data(), slot.size};
    }
    return {rx_burst_.data(), count};
  }

  std::span<wire::TxFrame> reserve() override {
    const size_t count = std::min(kSlots - (sent_ - freed_), wire::kBurstSize);
    for (size_t i = 0; i < count; ++i) tx_burst_[i] = {slots_[(sent_ + i) % kSlots].bytes.data()};
    return {tx_burst_.data(), count};
  }

  void transmit(size_t count, Time /*now*/) override {
    for (size_t i = 0; i < count; ++i) slots_[sent_++ % kSlots].size = tx_burst_[i].size;
  }

  [[nodiscard]] const wire::NetworkStatus& status() const override { return status_; }
  wire::NextHop next_hop(const IpAddress& /*source*/, const IpAddress& /*destination*/,
                         Time /*now*/) override {
    return {wire::NextHop::State::resolved, kMac};
  }
  std::optional<IpAddress> source_for(const IpAddress& /*destination*/) override {
    return loopback_address();
  }
  void join(const IpAddress& /*group*/, Time /*now*/) override {}
  void leave(const IpAddress& /*group*/, Time /*now*/) override {}

  mutable std::atomic<int64_t> ticks_ = 1'000'000;
  wire::NetworkStatus status_{.link_up = true,
                              .mtu = 4192,
                              .megabits_per_second = 100'000,
                              .mac = kMac,
                              .addresses = {IpAddress::link_local(kMac), loopback_address()}};
  std::array<Slot, kSlots> slots_;
  size_t freed_ = 0;
  size_t received_ = 0;
  size_t sent_ = 0;
  std::array<wire::RxFrame, wire::kBurstSize> rx_burst_;
  std::array<wire::TxFrame, wire::kBurstSize> tx_burst_;
};

}  // namespace

Owned<ibv_context> open_loopback(uroce_device_attr attr) {
  attr.size = sizeof attr;
  if (attr.seed == 0) attr.seed = 1;
  return Owned<ibv_context>(lib::open_device(std::make_unique<LoopbackPort>(), &attr));
}

IpAddress loopback_address() { return IpAddress::from_v4({192, 0, 2, 1}); }

Loopback::Loopback(const uroce_device_attr& attr, int cq_entries)
    : device(open_loopback(attr)),
      context(device.get()),
      pd(must(uroce_alloc_pd(context))),
      cq(must(uroce_create_cq(context, cq_entries, nullptr, nullptr, 0))) {}

ibv_qp* Loopback::create_qp(const QpConfig& config, Where where) const {
  ibv_qp_init_attr_ex attr{.send_cq = config.send_cq != nullptr ? config.send_cq : cq,
                           .recv_cq = config.recv_cq != nullptr ? config.recv_cq : cq,
                           .srq = config.srq,
                           .cap = config.cap,
                           .qp_type = config.type,
                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                           .pd = config.pd != nullptr ? config.pd : pd,
                           .send_ops_flags = config.send_ops};
  if (config.send_ops != 0) attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  return must(uroce_create_qp_ex(context, &attr), where);
}

QpPair Loopback::connected_pair(const QpConfig& config, Where where) const {
  const QpPair pair{create_qp(config, where), create_qp(config, where)};
  connect(pair.a, config, {loopback_address(), pair.b->qp_num, config.psn}, where);
  connect(pair.b, config, {loopback_address(), pair.a->qp_num, config.psn}, where);
  return pair;
}

ibv_mr* Loopback::reg(void* address, size_t length, int access) const {
  return must(uroce_reg_mr(pd, address, length, access));
}

ibv_wc Loopback::completion(ibv_cq* from, Where where) const {
  const auto deadline = std::chrono::steady_clock::now() + 5min;
  ibv_wc wc{};
  while (ibv_poll_cq(from != nullptr ? from : cq, 1, &wc) == 0) {
    if (std::chrono::steady_clock::now() > deadline) where.fail("no completion came");
  }
  return wc;
}

ibv_wc Loopback::success(ibv_cq* from, Where where) const {
  const ibv_wc wc = completion(from, where);
  if (wc.status != IBV_WC_SUCCESS) where.fail("the completion has ", describe(wc));
  return wc;
}

uroce_limits limits_of(ibv_context* context) {
  uroce_limits limits{.size = sizeof limits};
  must(uroce_query_limits(context, &limits, nullptr));
  return limits;
}

uroce_limits use_of(ibv_context* context) {
  uroce_limits used{.size = sizeof used};
  must(uroce_query_limits(context, nullptr, &used));
  return used;
}

}  // namespace uroce::test
