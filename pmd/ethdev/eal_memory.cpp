#include "pmd/ethdev/eal_memory.h"

#include <rte_fbarray.h>
#include <rte_memory.h>

#include "pmd/ethdev/dpdk.h"

namespace uroce::pmd {

bool is_eal_memory(const void* start, size_t size) {
  rte_memseg_list* list = rte_mem_virt2memseg_list(start);
  // The application maps external memory itself, in any way that it likes.
  if (list == nullptr || list->external != 0) return false;
  // A list reserves addresses for many pages, of which only the used ones are mapped.
  const size_t offset = static_cast<const char*>(start) - static_cast<const char*>(list->base_va);
  const int pages = rte_fbarray_find_contig_used(&list->memseg_arr, offset / list->page_sz);
  return pages > 0 && size <= pages * list->page_sz - offset % list->page_sz;
}

}  // namespace uroce::pmd
