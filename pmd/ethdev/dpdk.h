// DPDK's headers, and whatever depends on its release or build. All else keeps to the calls that
// are the same from 22.11 to 25.11.
#pragma once

#include <rte_config.h>

#ifdef RTE_ENABLE_STDATOMIC
#error "DPDK was built with enable_stdatomic, whose headers need C++23: rebuild it without"
#endif

#include <rte_cycles.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>
#include <rte_mbuf.h>
#include <rte_mbuf_pool_ops.h>

#if defined(__SANITIZE_THREAD__)
#define UROCE_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UROCE_THREAD_SANITIZER
#endif
#endif

#ifdef UROCE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

#include <bit>

#include "roce/wire/address.h"

namespace uroce::pmd {

inline rte_ether_addr to_dpdk(const MacAddress& mac) { return std::bit_cast<rte_ether_addr>(mac); }

// DPDK's libraries are not instrumented, so ThreadSanitizer must be told that its rings and pools
// order the threads that pass mbufs through them.
#ifdef UROCE_THREAD_SANITIZER
inline char mbuf_handover;
inline void note_mbufs_given() { __tsan_release(&mbuf_handover); }
inline void note_mbufs_taken() { __tsan_acquire(&mbuf_handover); }
#else
inline void note_mbufs_given() {}
inline void note_mbufs_taken() {}
#endif

}  // namespace uroce::pmd
