#include "lib/ethdev/memory_events.h"

#include <rte_errno.h>
#include <rte_memory.h>

#include "lib/verbs/unmapping.h"
#include "roce/base/error.h"

namespace uroce::lib {

void follow_dpdk_memory_events() {
  // DPDK calls this before it unmaps the pages.
  const auto on_event = [](rte_mem_event event, const void* address, size_t length, void*) {
    if (event == RTE_MEM_EVENT_FREE) Unmapping(address, length).wait_for_engines();
  };
  // EEXIST comes with the second device, and ENOTSUP with legacy memory, which is never given back.
  if (rte_mem_event_callback_register("uroce", on_event, nullptr) != 0 && rte_errno != EEXIST &&
      rte_errno != ENOTSUP) {
    refuse(rte_errno, "cannot follow DPDK's memory events");
  }
}

}  // namespace uroce::lib
