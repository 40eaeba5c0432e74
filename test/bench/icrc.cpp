// Times each kernel on packets in the cache, beside memcpy() and a plain ISA-L CRC.
#include <isa-l/crc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "roce/wire/icrc.h"
#include "roce/wire/inet.h"

namespace uroce::wire {
namespace {

struct Shape {
  const char* name;
  uint32_t header_size;
  uint32_t payload_size;
};

constexpr std::array<Shape, 4> kShapes = {{
    {"ACK", 44, 0},
    {"WRITE 64 B", 56, 64},
    {"WRITE 1 KiB", 40, 1024},
    {"WRITE 4 KiB", 40, 4096},
}};

uint32_t plain_crc(Bytes packet) { return crc32_gzip_refl(0, packet.data(), packet.size()); }

bool plain_copy(uint8_t* to, Bytes from) {
  return std::memcpy(to, from.data(), from.size()) != nullptr;
}

bool plain_copy_and_crc(uint8_t* packet, uint32_t header_size, Bytes payload) {
  std::copy_n(payload.data(), payload.size(), packet + header_size);
  const size_t size = header_size + payload.size();
  store(packet + size, plain_crc({packet, size}));
  return true;
}

/// Nanoseconds a call, in the median round.
template <class Call>
double time_of(Call call) {
  constexpr uint32_t kCalls = 20'000;
  std::array<double, 11> rounds{};
  for (double& round : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (uint32_t i = 0; i < kCalls; ++i) call(i);
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    round = took.count() / kCalls;
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

void measure(const Kernel& kernel, const Shape& shape) {
  constexpr size_t kFrames = 4;
  alignas(64) static std::array<std::array<uint8_t, 4352>, kFrames> frames;
  alignas(64) static std::array<uint8_t, kMaxPathMtu> payload;
  const auto packet = [](uint32_t i) { return &frames[i % kFrames][sizeof(Ethernet)]; };

  const double sealing = time_of([&](uint32_t i) {
    // A sender has only just written the headers, which makes a wide load of them wait.
    store(packet(i), Ipv4{.id = static_cast<uint16_t>(i)});
    store(packet(i) + sizeof(Ipv4) + sizeof(Udp), Bth{.ack_request_and_psn = i});
    kernel.copy_and_seal(packet(i), shape.header_size, Bytes(payload).first(shape.payload_size));
  });
  const double checking = time_of(
      [&](uint32_t i) { kernel.icrc({packet(i), shape.header_size + shape.payload_size}); });
  const double placing = time_of([&](uint32_t i) {
    kernel.place(payload.data(), {packet(i) + shape.header_size, shape.payload_size});
  });
  std::printf("%-12s %-15s %13.1f %8.1f %8.1f\n", shape.name, kernel.name, sealing, checking,
              placing);
}

}  // namespace
}  // namespace uroce::wire

int main() {
  using namespace uroce::wire;
  std::vector<Kernel> kernels = usable_kernels();
  kernels.push_back({.name = "ISA-L, memcpy",
                     .icrc = plain_crc,
                     .copy_and_seal = plain_copy_and_crc,
                     .place = plain_copy});
  std::printf("%-12s %-15s %13s %8s %8s   (ns a packet)\n", "packet", "kernel", "copy and seal",
              "check", "place");
  for (const Shape& shape : kShapes) {
    for (const Kernel& kernel : kernels) measure(kernel, shape);
  }
}
