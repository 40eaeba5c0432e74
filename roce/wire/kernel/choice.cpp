// Chooses the kernel as the library loads.
#include <sys/auxv.h>

#include "roce/wire/kernel/kernel.h"
#include "roce/wire/kernel/memcheck.h"

namespace uroce::wire {
namespace {

[[gnu::constructor]] void choose_kernel() {
  active_kernel = adapted_to_memcheck(usable_kernels().front());
}

}  // namespace

std::vector<Kernel> usable_kernels() {
  std::vector<Kernel> kernels;
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool sse = __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("sse4.1");
  const bool avx2 = sse && __builtin_cpu_supports("avx2");
  const bool wide = avx2 && __builtin_cpu_supports("vpclmulqdq");
  if (wide && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    kernels.push_back(kernel::vpclmulqdq_512);
  }
  if (wide) kernels.push_back(kernel::vpclmulqdq_256);
  if (avx2) kernels.push_back(kernel::pclmulqdq_avx2);
  if (sse) kernels.push_back(kernel::pclmulqdq);
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_PMULL) != 0) kernels.push_back(kernel::pmull);
#endif
  kernels.push_back(kernel::isa_l);
  return kernels;
}

}  // namespace uroce::wire
