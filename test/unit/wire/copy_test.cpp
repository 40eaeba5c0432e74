// Each kernel's accesses to registered memory: their result, their order, and their faults.
#include <algorithm>
#include <csignal>
#include <functional>
#include <numeric>

#include "pmd/kernel/guarded_code.h"
#include "roce/wire/icrc.h"
#include "test/unit/wire/guarded.h"

namespace uroce::wire {
namespace {

using Octets = std::vector<uint8_t>;

constexpr uint32_t kHeaders = 56;

Octets counting(size_t size) {
  Octets bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = 1 + i % 251;
  return bytes;
}

/// The three ways out of registered memory. Each leaves the bytes kHeaders into `packet`.
using Reader = bool (*)(const Kernel& kernel, uint8_t* packet, Bytes from);
constexpr std::array<Reader, 3> kReaders = {
    [](const Kernel& kernel, uint8_t* packet, Bytes from) {
      return kernel.copy(packet + kHeaders, from);
    },
    [](const Kernel& kernel, uint8_t* packet, Bytes from) {
      return kernel.copy_and_seal(packet, kHeaders, from);
    },
    [](const Kernel& kernel, uint8_t* packet, Bytes from) {
      const Unsealed job{packet, from.data(), kHeaders, static_cast<uint32_t>(from.size())};
      return kernel.copy_and_seal_all(&job, &job + 1);
    }};

TEST(copies_move_their_bytes_and_no_others) {
  test::Guarded source;
  test::Guarded target;
  for (const Kernel& kernel : usable_kernels()) {
    for (size_t size = 0; size <= 600; ++size) {
      const test::Note note(kernel.name, ", ", size, " bytes");
      const Octets content = counting(size);
      for (size_t gap = 0; gap < 64; ++gap) {
        Octets expected(gap + size + 64);
        std::ranges::copy(content, &expected[gap]);
        for (const auto copy : {kernel.copy, kernel.place}) {
          const MutableBytes to = target.at_start(Octets(expected.size()));
          CHECK(copy(&to[gap], source.at_end(content)));
          CHECK_EQ(std::memcmp(to.data(), expected.data(), to.size()), 0);
        }
      }
    }
  }
}

TEST(an_access_that_faults_returns_false) {
  pmd::catch_guarded_faults();
  test::Guarded memory;
  uint8_t* const gone = memory.at_end({}).data();
  Octets packet(kHeaders + 4200);
  for (const Kernel& kernel : usable_kernels()) {
    for (const size_t size : {1, 4, 8, 27, 64, 127, 300, 4096}) {
      const Octets content = counting(size);
      for (const size_t present : {size_t{0}, size / 2, size - 1}) {
        const test::Note note(kernel.name, ", ", present, " of ", size, " bytes");
        CHECK(!kernel.place(gone - present, content));
        for (const Reader read : kReaders) {
          CHECK(!read(kernel, packet.data(), {gone - present, size}));
          CHECK(read(kernel, packet.data(), {gone - size, size}));
        }
      }
    }
    uint64_t original = 0;
    CHECK(!kernel.fetch_add(gone, 1, original));
    CHECK(!kernel.compare_swap(gone, 0, 1, original));
  }
}

// The sums live in the registers that a callee must preserve.
[[gnu::noinline]] uint64_t sum_around(const std::function<void()>& call, uint64_t seed) {
  std::array<uint64_t, 10> words{};
  std::array<double, 8> reals{};
  for (int round = 0; round < 3; ++round) {
    call();
#pragma GCC unroll 10
    for (uint64_t& word : words) seed = word = word * 31 + seed + 7;
#pragma GCC unroll 8
    for (double& real : reals) real += static_cast<double>(++seed % 1000);
  }
  return seed + static_cast<uint64_t>(std::accumulate(reals.begin(), reals.end(), 0.0));
}

TEST(a_fault_leaves_the_callers_registers_alone) {
  pmd::catch_guarded_faults();
  test::Guarded memory;
  Octets packet(kHeaders + 4200);
  for (const Kernel& kernel : usable_kernels()) {
    for (const Reader read : kReaders) {
      for (const size_t size : {64, 4096}) {
        const Bytes from{memory.at_end({}).data() - size + 8, size};
        CHECK_EQ(sum_around([&] { read(kernel, packet.data(), from); }, size),
                 sum_around([] {}, size));
      }
    }
  }
}

// x86 can trap after each instruction, which shows every state that another thread could see.
// AddressSanitizer would multiply the traps, and check nothing that the tests above do not.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)

std::function<void()> after_each_instruction;

void set_trap_flag(ucontext_t* context, bool on) {
  constexpr greg_t kTrapFlag = 0x100;
  greg_t& flags = context->uc_mcontext.gregs[REG_EFL];
  flags = on ? flags | kTrapFlag : flags & ~kTrapFlag;
}

template <class Call>
void step_through(Call call, std::function<void()> observer) {
  static volatile sig_atomic_t is_stepping;
  after_each_instruction = std::move(observer);
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    set_trap_flag(static_cast<ucontext_t*>(context), is_stepping != 0);
    after_each_instruction();
  };
  sigaction(SIGTRAP, &action, nullptr);
  is_stepping = 1;
  asm volatile("int3" ::: "memory");
  call();
  is_stepping = 0;
  asm volatile("nop" ::: "memory");
}

template <class Body>
void for_each_shape(Body body) {
  test::Guarded memory;
  for (const Kernel& kernel : usable_kernels()) {
    for (const size_t size : {2, 4, 7, 8, 15, 31, 64, 77, 300}) {
      for (const size_t gap : {0, 1, 2, 4, 7, 8, 48}) {
        const test::Note note(kernel.name, ", ", size, " bytes at offset ", gap);
        body(kernel, memory.at_start(Octets(size), gap));
      }
    }
  }
}

/// Whether an aligned word within `memory` has bytes on both sides of `boundary`.
bool splits_a_word(Bytes memory, size_t boundary) {
  return std::ranges::any_of(std::array<size_t, 3>{2, 4, 8}, [&](size_t width) {
    const size_t before = reinterpret_cast<uintptr_t>(memory.data() + boundary) % width;
    return before != 0 && before <= boundary && boundary - before + width <= memory.size();
  });
}

TEST(place_writes_whole_words_once_and_in_order) {
  static constexpr uint8_t kArrived = 1;
  static constexpr uint8_t kConsumed = 2;
  for_each_shape([](const Kernel& kernel, MutableBytes to) {
    const Octets message(to.size(), kArrived);
    size_t seen = 0;
    bool is_torn = false;
    bool is_early_or_repeated = false;
    step_through([&] { kernel.place(to.data(), message); },
                 [&] {
                   while (seen < to.size() && to[seen] == kArrived) to[seen++] = kConsumed;
                   is_torn |= splits_a_word(to, seen);
                   is_early_or_repeated |= std::ranges::count(to, kArrived) != 0;
                 });
    CHECK_EQ(seen, to.size());
    CHECK(!is_torn);
    CHECK(!is_early_or_repeated);
  });
}

TEST(reading_takes_each_word_at_one_time) {
  for_each_shape([](const Kernel& kernel, MutableBytes from) {
    for (const Reader read : kReaders) {
      Octets packet(kHeaders + from.size() + 8);
      uint8_t time = 0;
      step_through([&] { read(kernel, packet.data(), from); },
                   [&] { std::ranges::fill(from, ++time); });
      for (size_t at = 1; at < from.size(); ++at) {
        if (splits_a_word(from, at)) CHECK_EQ(packet[kHeaders + at], packet[kHeaders + at - 1]);
      }
    }
  });
}

#endif

}  // namespace
}  // namespace uroce::wire
