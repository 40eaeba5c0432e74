// The most that a link can carry with no protocol on it.
//
// A stream copies each frame's payload in, checksums it with ISA-L, sends it, checksums it again
// and copies it out. A ping-pong only bounces a frame, and an echo keeps 64 bouncing.
// Results are printed as uroce-testpmd does.
#include <isa-l/crc.h>
#include <rte_cycles.h>
#include <rte_eal.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "test/bench/bare_port.h"

namespace uroce::bench {
namespace {

constexpr uint32_t kInFlight = 128;
constexpr double kWarmUpSeconds = 0.02;

enum class Kind : uint8_t { data, credit, stop };

struct Header {
  wire::Ethernet ethernet = {kBroadcastMac, {{2}}, 0x88B5};  // The type for local experiments.
  Kind kind = Kind::data;
  /// How many frames a credit frees.
  uint8_t credits = 0;
};

uint64_t cycles_in(double seconds) {
  return static_cast<uint64_t>(seconds * static_cast<double>(rte_get_tsc_hz()));
}

double seconds_in(uint64_t cycles) {
  return static_cast<double>(cycles) / static_cast<double>(rte_get_tsc_hz());
}

/// Application memory, visited a payload at a time. Its pages are ordinary ones, all faulted in.
class Memory {
 public:
  explicit Memory(size_t size) : size_(size), bytes_(new(kPage) uint8_t[size]()) {}

  uint8_t* next(uint32_t size) {
    if (offset_ + size > size_) offset_ = 0;
    return bytes_.get() + std::exchange(offset_, offset_ + size);
  }

 private:
  static constexpr std::align_val_t kPage{4096};
  struct Free {
    void operator()(uint8_t* bytes) const { operator delete[](bytes, kPage); }
  };

  size_t size_;
  std::unique_ptr<uint8_t, Free> bytes_;
  size_t offset_ = 0;
};

struct Job {
  uint32_t size;
  double seconds;
  Memory& memory;
};

void send_signal(BarePort& port, const Header& header) {
  port.send(1, sizeof header, [&](uint8_t* frame) { store(frame, header); });
}

/// Returns how many frames arrived.
uint64_t stream_for(BarePort& port, Memory& memory, uint32_t size, double seconds) {
  const uint64_t end = rte_rdtsc() + cycles_in(seconds);
  uint64_t sent = 0;
  uint64_t arrived = 0;
  const auto take_credits = [&] {
    BarePort::receive([&](Bytes frame) { arrived += load<Header>(frame.data()).credits; });
  };
  while (rte_rdtsc() < end) {
    while (sent - arrived + kBurst > kInFlight) take_credits();
    port.send(kBurst, sizeof(Header) + size + sizeof(uint32_t), [&](uint8_t* frame) {
      uint8_t* payload = store(frame, Header{});
      const uint8_t* source = memory.next(size);
      std::memcpy(payload, source, size);
      store(payload + size, crc32_gzip_refl(0, source, size));
    });
    sent += kBurst;
  }
  while (arrived < sent) take_credits();
  return arrived;
}

/// Sends a new frame for each that comes back, and returns how many did.
uint64_t echo_for(BarePort& port, Memory& /*memory*/, uint32_t size, double seconds) {
  constexpr uint64_t kClients = 64;
  const uint64_t end = rte_rdtsc() + cycles_in(seconds);
  uint64_t sent = 0;
  uint64_t answered = 0;
  while (rte_rdtsc() < end) {
    const auto count =
        static_cast<uint16_t>(std::min<uint64_t>(kClients + answered - sent, kBurst));
    if (count != 0) port.send(count, size, [](uint8_t* frame) { store(frame, Header{}); });
    sent += count;
    answered += BarePort::receive([](Bytes) {});
  }
  while (answered < sent) answered += BarePort::receive([](Bytes) {});
  return answered;
}

template <auto kRunFor>
void measure_rate(BarePort& port, const Job& job) {
  kRunFor(port, job.memory, job.size, kWarmUpSeconds);
  const uint64_t start = rte_rdtsc();
  const auto frames = static_cast<double>(kRunFor(port, job.memory, job.size, job.seconds));
  const double rate = frames / seconds_in(rte_rdtsc() - start);
  std::printf(R"({"runs": [{"messages_per_second": %f, "gigabits_per_second": %f}]})", rate,
              rate * job.size * 8 / 1e9);
}

void sink(BarePort& port, const Job& job) {
  for (bool stopped = false; !stopped;) {
    const uint8_t count = BarePort::receive([&](Bytes frame) {
      stopped = load<Header>(frame.data()).kind == Kind::stop;
      if (stopped) return;
      const uint8_t* payload = &frame[sizeof(Header)];
      if (crc32_gzip_refl(0, payload, job.size) != load<uint32_t>(payload + job.size)) {
        refuse(EIO, "a frame was damaged, or the two ends were given different sizes");
      }
      std::memcpy(job.memory.next(job.size), payload, job.size);
    });
    if (count > 0 && !stopped) send_signal(port, {.kind = Kind::credit, .credits = count});
  }
}

void ping(BarePort& port, const Job& job) {
  std::vector<uint32_t> round_trips;
  round_trips.reserve(static_cast<size_t>(job.seconds * 1e7));
  uint64_t now = rte_rdtsc();
  for (const uint64_t end = now + cycles_in(job.seconds); now < end;) {
    port.send(1, job.size, [](uint8_t* frame) { store(frame, Header{}); });
    while (BarePort::receive([](Bytes) {}) == 0) continue;
    const uint64_t before = std::exchange(now, rte_rdtsc());
    round_trips.push_back(now - before);
  }
  const auto median = round_trips.begin() + std::ssize(round_trips) / 2;
  std::ranges::nth_element(round_trips, median);
  std::printf(R"({"runs": [{"latency_ns": {"p50": %f}}]})", seconds_in(*median) * 1e9 / 2);
}

void pong(BarePort& /*port*/, const Job& /*job*/) {
  const auto is_data = [](Bytes frame) { return load<Header>(frame.data()).kind == Kind::data; };
  while (BarePort::bounce_if(is_data)) continue;
}

struct Role {
  void (*play)(BarePort&, const Job&);
  bool initiates;
};

void run(std::span<char*> arguments) {
  const std::map<std::string, Role> roles = {
      {"stream", {measure_rate<stream_for>, true}},
      {"echo", {measure_rate<echo_for>, true}},
      {"sink", {sink, false}},
      {"ping", {ping, true}},
      {"pong", {pong, false}},
  };
  const auto role = arguments.size() == 4 ? roles.find(arguments[0]) : roles.end();
  if (role == roles.end()) {
    refuse(EINVAL,
           "usage: bench-link-limit EAL_OPTIONS -- stream|sink|ping|echo|pong SIZE SECONDS MEMORY");
  }
  Memory memory(
      std::max(std::strtoul(arguments[3], nullptr, 10), std::strtoul(arguments[1], nullptr, 10)));
  const Job job = {static_cast<uint32_t>(std::strtoul(arguments[1], nullptr, 10)),
                   std::strtod(arguments[2], nullptr), memory};
  if (job.size < sizeof(Header) || job.size > 4096 ||
      !(job.seconds >= 0.001 && job.seconds <= 60)) {
    refuse(EINVAL, "SIZE must be 16 to 4096, and SECONDS 0.001 to 60");
  }

  BarePort port;
  std::fputs("listening\n", stderr);
  BarePort::await_link();
  role->second.play(port, job);
  if (!role->second.initiates) return;
  std::puts("");
  send_signal(port, {.kind = Kind::stop});
  // Closing a port takes its rings away, so the other end must have seen that, even on a busy host.
  rte_delay_us_sleep(200'000);
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  // virtio-user writes to its socket as it closes, and the other end may be gone.
  std::signal(SIGPIPE, SIG_IGN);
  const int taken = rte_eal_init(argc, argv);
  if (taken < 0) return 1;
  int status = 0;
  try {
    uroce::bench::run({argv + taken + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench-link-limit: %s\n", error.what());
    status = 1;
  }
  rte_eal_cleanup();
  return status;
}
