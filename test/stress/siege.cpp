#include "test/stress/siege.h"

#include <cstdio>

#include "lib/base/log.h"
#include "lib/device/open.h"
#include "test/stress/ip_host.h"
#include "test/support/heap.h"

namespace uroce::test {
namespace {

constexpr Duration kTick = 1ms;
constexpr Duration kWindow = 100ms;
constexpr uint32_t kInFlight = 8;
constexpr uint32_t kTransferSize = 4096;

// So slow that the answers to a flood take a good part of the link.
const HostConfig kSlowHost{.station{.megabits_per_second = 50, .tx_ring = 32},
                           .make_port = ip_host_on};

uint32_t epoch_of(const Host& host) {
  uint32_t epoch = 0;
  lib::with_port(host.context, [&](pmd::Port& port) { epoch = port.network().epoch(); });
  return epoch;
}

}  // namespace

Siege::Siege()
    : victim(world, kSlowHost),
      ally(world, kSlowHost),
      pair_(connected_pair(ally.host, victim.host, {.mtu = IBV_MTU_4096})) {
  world.set_poll_interval(kTick / 4);
  victim.host.buffer.write(0, pattern(victim.host.buffer.bytes.size()));
  for (uint64_t number = 0; number < kInFlight; ++number) post_transfer(number);
  transfers_in_window([] {});
  usual_transfers_ = transfers_in_window([] {});
  CHECK(usual_transfers_ > 100);
}

// READs, since their responses compete with whatever the flood draws from the victim.
void Siege::post_transfer(uint64_t number) const {
  post(pair_.a, {.id = number,
                 .opcode = IBV_WR_RDMA_READ,
                 .sges{ally.host.buffer.sge(number % kInFlight * kTransferSize, kTransferSize)},
                 .remote = victim.host.buffer.remote(number % kTransferSize)});
}

void Siege::tick() {
  world.run_for(kTick);
  uroce_poll(victim.host.context);
  victims_program();
  while (const std::optional<ibv_wc> wc = ally.host.poll()) {
    if (wc->status != IBV_WC_SUCCESS || wc->wr_id != transfers_) fail(describe(*wc));
    const Bytes sent = Bytes(victim.host.buffer.bytes).subspan(transfers_ % kTransferSize);
    CHECK(
        ally.host.buffer.holds(transfers_ % kInFlight * kTransferSize, sent.first(kTransferSize)));
    post_transfer(transfers_++ + kInFlight);
  }
}

uint64_t Siege::transfers_in_window(const std::function<void()>& before_tick) {
  const uint64_t before = transfers_;
  for (Duration time{}; time < kWindow; time += kTick) {
    before_tick();
    tick();
  }
  return transfers_ - before;
}

Siege::Outcome Siege::flood(Duration duration, const Source& source) {
  const LogCount log;
  const uint32_t first_epoch = epoch_of(victim.host);
  const int64_t before = heap::bytes();
  std::array<int64_t, 2> peaks{};
  uint64_t fewest = UINT64_MAX;
  uint32_t frames = 0;
  for (Duration time{}; time < duration; time += kWindow) {
    int64_t& peak = peaks[time < duration / 2 ? 0 : 1];
    fewest = std::min(fewest, transfers_in_window([&] {
                        for (uint32_t i = 0; i < kFramesPerSecond * kTick / 1s; ++i) {
                          victim.host.station.inject(source(frames++));
                        }
                        peak = std::max(peak, heap::bytes() - before);
                      }));
  }
  CHECK_EQ(log.lines, 0);
  const Outcome outcome{peaks[0], peaks[1] - peaks[0],
                        static_cast<double>(fewest) / static_cast<double>(usual_transfers_),
                        epoch_of(victim.host) - first_epoch};
  std::printf("# %u frames: %ld KiB more, then %ld; %.2f of the traffic at worst; %u epochs\n",
              frames, outcome.growth / 1024, outcome.late_growth / 1024, outcome.worst_share,
              outcome.epochs);
  return outcome;
}

void Siege::check_connects() {
  move_to(pair_.a, IBV_QPS_RESET);
  for (Duration time{}; time < 6s; time += 10ms) {
    world.run_for(10ms);
    for (int burst = 0; burst < 4; ++burst) uroce_poll(victim.host.context);
  }
  constexpr uint16_t kOtherPort = kPort + 1;
  const Program& server = victim;
  server.listen(Address("::", kOtherPort));
  ally.connect(server.address(kIpv4Gid, kOtherPort), nullptr, ally.create_id());
  server.accept();
  ally.expect(RDMA_CM_EVENT_ESTABLISHED);
}

IpAddress Siege::stranger(uint32_t number, uint8_t gid) {
  const auto high = static_cast<uint8_t>(number % 0xFF00 >> 8);
  const auto low = static_cast<uint8_t>(number);
  if (gid == kIpv4Gid) return IpAddress::from_v4({198, 19, high, low});
  return {{0x20, 0x01, 0x0D, 0xB8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, high, low}};
}

packets::Envelope Siege::from(const IpAddress& source) const {
  const Station& station = victim.host.station;
  return {.source_mac{{2, 0, 0, 1, source.bytes[14], source.bytes[15]}},
          .destination_mac = station.mac(),
          .source = source,
          .destination = station.address(source.is_v4() ? kIpv4Gid : kIpv6Gid)};
}

LogCount::LogCount() {
  lib::set_log_sink(
      {[](lib::Topic, lib::Level) { return true; }, [](lib::Topic, lib::Level, const char*) {}});
  uroce_set_log([](void* self, const char*) { ++static_cast<LogCount*>(self)->lines; }, this);
}

LogCount::~LogCount() { uroce_set_log(nullptr, nullptr); }

}  // namespace uroce::test
