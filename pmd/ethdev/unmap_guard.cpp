#include "pmd/ethdev/unmap_guard.h"

#include <atomic>

#include "pmd/kernel/fault_handler.h"
#include "roce/base/jump.h"

namespace uroce::pmd {
namespace {

// Other models may allocate on first use, which a signal handler must not.
[[gnu::tls_model("initial-exec")]] thread_local JumpBuffer* volatile escape = nullptr;

bool leave_burst(ucontext_t& context) {
  if (escape == nullptr) return false;
  // The jump restores no signal mask.
  pthread_sigmask(SIG_SETMASK, &context.uc_sigmask, nullptr);
  UROCE_JUMP(*escape);
}

using Burst = uint16_t (*)(void* queue, rte_mbuf** mbufs, uint16_t count);

enum BurstKind : uint8_t { kRxBurst, kTxBurst };

/// The drivers' own functions, by port and BurstKind.
std::array<std::array<std::atomic<Burst>, 2>, RTE_MAX_ETHPORTS> driver_bursts;

/// Several devices may share a port of the application's.
std::array<std::atomic<uint32_t>, RTE_MAX_ETHPORTS> guards_of_port;

// After a fault nobody knows which mbufs the driver has freed, so all count as sent.
[[gnu::noinline]] uint16_t guarded_burst(void* queue, rte_mbuf** mbufs, uint16_t count, Burst burst,
                                         uint16_t on_fault) {
  JumpBuffer buffer;
  if (UROCE_MARK(buffer) != 0) {
    escape = nullptr;
    return on_fault;
  }
  escape = &buffer;
  const uint16_t done = burst(queue, mbufs, count);
  escape = nullptr;
  return done;
}

// A burst function is not told its port, so each port has wrappers of its own.
template <size_t port, BurstKind kind>
uint16_t wrapper(void* queue, rte_mbuf** mbufs, uint16_t count) {
  return guarded_burst(queue, mbufs, count, driver_bursts[port][kind],
                       kind == kTxBurst ? count : 0);
}

constexpr auto kWrappers = []<size_t... port>(std::index_sequence<port...>) {
  return std::array{std::array<Burst, 2>{wrapper<port, kRxBurst>, wrapper<port, kTxBurst>}...};
}(std::make_index_sequence<RTE_MAX_ETHPORTS>());

/// What rte_eth_rx_burst() or rte_eth_tx_burst() calls. Another lcore may be reading it.
std::atomic_ref<Burst> burst_in_use(uint16_t port_id, BurstKind kind) {
  auto& port = rte_eth_fp_ops[port_id];
  return std::atomic_ref(kind == kTxBurst ? port.tx_pkt_burst : port.rx_pkt_burst);
}

}  // namespace

UnmapGuard::UnmapGuard(uint16_t port_id) : port_id_(port_id) {
  catch_faults(leave_burst);
  ++guards_of_port[port_id];
}

UnmapGuard::~UnmapGuard() {
  if (--guards_of_port[port_id_] != 0) return;
  for (const BurstKind kind : {kRxBurst, kTxBurst}) {
    Burst ours = kWrappers[port_id_][kind];
    burst_in_use(port_id_, kind).compare_exchange_strong(ours, driver_bursts[port_id_][kind]);
  }
}

void UnmapGuard::wrap_bursts() const {
  for (const BurstKind kind : {kRxBurst, kTxBurst}) {
    const Burst ours = kWrappers[port_id_][kind];
    if (const Burst found = burst_in_use(port_id_, kind); found != ours) {
      driver_bursts[port_id_][kind] = found;
      burst_in_use(port_id_, kind) = ours;
    }
  }
}

}  // namespace uroce::pmd
