#include "pmd/udp/steering_program.h"

#include "roce/resource/qp_table.h"
#include "roce/wire/headers.h"

namespace uroce::udp {
namespace {

/// Older kernels give a socket 20 KiB for its program. Blocks beyond this many runs of one owner
/// are steered wrongly, and passed on.
constexpr size_t kMostRuns = 512;

class Program {
 public:
  void add(uint16_t code, uint32_t operand = 0) { code_.push_back({code, 0, 0, operand}); }
  void apply(uint16_t operation, uint32_t operand) { add(BPF_ALU | operation | BPF_K, operand); }
  /// The next `count` instructions run only if the comparison of A with `operand` gives `result`.
  void when(uint16_t comparison, uint32_t operand, bool result, uint8_t count) {
    code_.push_back({static_cast<uint16_t>(BPF_JMP | comparison | BPF_K),
                     result ? uint8_t{0} : count, result ? count : uint8_t{0}, operand});
  }
  std::vector<sock_filter> finish() { return std::move(code_); }

 private:
  std::vector<sock_filter> code_;
};

/// Permutation::inverse() of A. The halves lie in the first two scratch words.
void add_inverse(Program& program, const Permutation& numbers) {
  constexpr uint32_t kLow = 0;
  constexpr uint32_t kHigh = 1;
  const uint32_t half_bits = numbers.half_bits();
  const uint32_t half_mask = (1U << half_bits) - 1;
  if (half_bits == 0) return;
  program.add(BPF_MISC | BPF_TAX);
  program.apply(BPF_AND, half_mask);
  program.add(BPF_ST, kLow);
  program.add(BPF_MISC | BPF_TXA);
  program.apply(BPF_RSH, half_bits);
  program.add(BPF_ST, kHigh);
  // Each round mixes the half in A into the other, which it leaves in A for the next.
  for (size_t round = numbers.keys().size(); round-- > 0;) {
    const uint32_t other = round % 2 == 1 ? kLow : kHigh;
    program.apply(BPF_XOR, numbers.keys()[round]);
    program.apply(BPF_MUL, Permutation::kFirstMultiplier);
    program.add(BPF_MISC | BPF_TAX);
    program.apply(BPF_RSH, Permutation::kFirstShift);
    program.add(BPF_ALU | BPF_XOR | BPF_X);
    program.apply(BPF_MUL, Permutation::kSecondMultiplier);
    program.apply(BPF_RSH, Permutation::kSecondShift);
    program.apply(BPF_AND, half_mask);
    program.add(BPF_LDX | BPF_MEM, other);
    program.add(BPF_ALU | BPF_XOR | BPF_X);
    program.add(BPF_ST, other);
  }
  program.apply(BPF_LSH, half_bits);
  program.add(BPF_LDX | BPF_MEM, kLow);
  program.add(BPF_ALU | BPF_OR | BPF_X);
}

}  // namespace

// The program sees the UDP payload.
std::vector<sock_filter> steering_program(const Permutation& numbers,
                                          std::span<const BlockRoute> routes,
                                          uint32_t management_socket) {
  Program program;
  program.add(BPF_LD | BPF_W | BPF_LEN);
  program.when(BPF_JEQ, sizeof(IndexProbe), true, 2);
  program.add(BPF_LD | BPF_W | BPF_ABS, 0);
  program.add(BPF_RET | BPF_A);

  program.add(BPF_LD | BPF_W | BPF_ABS, offsetof(wire::Bth, congestion_and_qp));
  program.apply(BPF_AND, kMask24);
  program.when(BPF_JEQ, value_of(kManagementQp), true, 1);
  program.add(BPF_RET | BPF_K, management_socket);

  add_inverse(program, numbers);
  program.apply(BPF_DIV, roce::NumberPool::block_size(roce::QpTable::kBits));
  for (size_t i = 0, runs = 0; i < routes.size() && runs < kMostRuns; ++i) {
    if (i + 1 < routes.size() && routes[i + 1].socket == routes[i].socket) continue;
    program.when(BPF_JGT, routes[i].block, false, 1);
    program.add(BPF_RET | BPF_K, routes[i].socket);
    ++runs;
  }
  program.add(BPF_RET | BPF_K, management_socket);
  return program.finish();
}

}  // namespace uroce::udp
