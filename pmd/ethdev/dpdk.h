// DPDK's headers, and whatever depends on its release or build. All else keeps to the calls that
// are the same from 22.11 to 25.11.
#pragma once

#include <rte_config.h>

#ifdef RTE_ENABLE_STDATOMIC
#error "DPDK was built with enable_stdatomic, whose headers need C++23: rebuild it without"
#endif

#include <rte_bus.h>
#include <rte_cycles.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_errno.h>
#include <rte_eth_bond.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_mbuf_pool_ops.h>
#include <rte_telemetry.h>
#include <rte_thread.h>
#include <rte_version.h>

#include "roce/base/jump.h"

#ifdef UROCE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

#include <bit>
#include <span>
#include <vector>

#include "roce/wire/address.h"

namespace uroce::pmd {

inline rte_ether_addr to_dpdk(const MacAddress& mac) { return std::bit_cast<rte_ether_addr>(mac); }

inline uint8_t* data_of(const rte_mbuf* mbuf) {
  return static_cast<uint8_t*>(mbuf->buf_addr) + mbuf->data_off;
}

/// Ethdev has no call for this. It gives a stopped port one array of placeholder callbacks for both
/// directions.
inline bool is_started(uint16_t port_id) {
  return rte_eth_fp_ops[port_id].rxq.clbk != rte_eth_fp_ops[port_id].txq.clbk;
}

inline std::vector<uint16_t> members_of_bond(uint16_t port_id) {
  std::vector<uint16_t> members(RTE_MAX_ETHPORTS);
#if RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0)
  const int count = rte_eth_bond_members_get(port_id, members.data(), members.size());
#else
  const int count = rte_eth_bond_slaves_get(port_id, members.data(), members.size());
#endif
  members.resize(count < 0 ? 0 : count);
  return members;
}

/// Runs `body` on the CPUs that no lcore has, if there are any. Returns 0 or an errno.
template <class T, void (*body)(T&)>
int create_control_thread(pthread_t& thread, const char* name, T& argument) {
#if RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0)
  const auto run = [](void* given) -> uint32_t {
    body(*static_cast<T*>(given));
    return 0;
  };
  rte_thread_t made{};
  const int result = rte_thread_create_control(&made, name, run, &argument);
  thread = static_cast<pthread_t>(made.opaque_id);
#else
  const auto run = [](void* given) -> void* {
    body(*static_cast<T*>(given));
    return nullptr;
  };
  const int result = rte_ctrl_thread_create(&thread, name, nullptr, run, &argument);
#endif
  return result < 0 ? -result : result;
}

inline void add_to_dict(rte_tel_data* dict, const char* name, uint64_t number) {
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
  rte_tel_data_add_dict_uint(dict, name, number);
#else
  rte_tel_data_add_dict_u64(dict, name, number);
#endif
}

// DPDK's libraries are not instrumented, so ThreadSanitizer must be told that its rings and pools
// order the threads that pass an mbuf through them.
#ifdef UROCE_THREAD_SANITIZER
inline void note_given(std::span<rte_mbuf* const> mbufs) {
  for (rte_mbuf* mbuf : mbufs) __tsan_release(mbuf);
}
inline void note_taken(std::span<rte_mbuf* const> mbufs) {
  for (rte_mbuf* mbuf : mbufs) __tsan_acquire(mbuf);
}
#else
inline void note_given(std::span<rte_mbuf* const> /*mbufs*/) {}
inline void note_taken(std::span<rte_mbuf* const> /*mbufs*/) {}
#endif

inline void free_mbufs(std::span<rte_mbuf*> mbufs) {
  note_given(mbufs);
  rte_pktmbuf_free_bulk(mbufs.data(), mbufs.size());
}

}  // namespace uroce::pmd
