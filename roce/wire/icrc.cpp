#include "roce/wire/icrc.h"

#include <isa-l/crc.h>

#include <algorithm>

#include "roce/wire/icrc/kernel.h"

namespace uroce::wire {
namespace {

using namespace icrc_detail;

uint32_t isal_icrc(Bytes packet) {
  std::array<uint8_t, kMaskedSize> head;
  const size_t size = std::min(packet.size(), head.size());
  const uint8_t* mask = mask_for(packet.data());
  for (size_t i = 0; i < size; ++i) head[i] = packet[i] | mask[i];
  const uint32_t crc = crc32_gzip_refl(~kSeed, head.data(), size);
  return crc32_gzip_refl(crc, packet.data() + size, packet.size() - size);
}

void isal_copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  std::copy_n(payload.data(), payload.size(), packet + header_size);
  uint32_t size = header_size + static_cast<uint32_t>(payload.size());
  store(packet + size, uint32_t{0});
  size += pad_for(size);
  store(packet + size, isal_icrc({packet, size}));
}

constexpr IcrcKernel kIsal = make_kernel<isal_icrc, isal_copy_and_seal>("isa-l");

// It starts as a kernel that works anywhere, in case another static initialiser comes first.
constinit IcrcKernel chosen = kIsal;

[[gnu::constructor]] void choose_kernel() { chosen = icrc_kernels().front(); }

}  // namespace

std::vector<IcrcKernel> icrc_kernels() {
  std::vector<IcrcKernel> kernels;
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("pclmul") && __builtin_cpu_supports("sse4.1")) {
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("vpclmulqdq")) {
      kernels.push_back(kVpclmulqdq);
    }
    kernels.push_back(kPclmulqdq);
  }
#endif
  kernels.push_back(kIsal);
  return kernels;
}

uint32_t icrc(Bytes packet) { return chosen.icrc(packet); }

size_t count_intact(std::span<const Unchecked> packets) { return chosen.count_intact(packets); }

void seal(uint8_t* packet, uint32_t size) { chosen.copy_and_seal(packet, size, {}); }

void copy_and_seal(uint8_t* packet, uint32_t header_size, Bytes payload) {
  chosen.copy_and_seal(packet, header_size, payload);
}

void copy_and_seal_all(std::span<const Unsealed> packets) { chosen.copy_and_seal_all(packets); }

}  // namespace uroce::wire
