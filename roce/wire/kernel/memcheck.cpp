#include "roce/wire/kernel/memcheck.h"

#include <valgrind/memcheck.h>

#include <algorithm>

#include "roce/wire/headers.h"

namespace uroce::wire {
namespace {

constinit Kernel inner{};

/// Memory that the program has freed stays an error to use.
bool mark_initialised(const void* bytes, size_t size) {
  VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(bytes, size);
  return true;
}

bool seal_and_mark(uint8_t* packet, uint32_t header_size, Bytes payload) {
  const auto size = static_cast<uint32_t>(header_size + payload.size());
  return inner.copy_and_seal(packet, header_size, payload) &&
         mark_initialised(packet, size + pad_for(size) + kIcrcSize);
}

/// Valgrind's other tools leave this request unanswered.
bool is_under_memcheck() {
  const uint8_t byte = 0;
  uint8_t validity = 0;
  return VALGRIND_GET_VBITS(&byte, &validity, 1) != 0;
}

}  // namespace

Kernel adapted_to_memcheck(const Kernel& kernel) {
  if (!is_under_memcheck()) return kernel;
  inner = kernel;
  Kernel marking = kernel;
  marking.copy_and_seal = seal_and_mark;
  marking.copy_and_seal_all = [](const Unsealed* first, const Unsealed* end) {
    return std::all_of(first, end, [](const Unsealed& job) {
      return seal_and_mark(job.packet, job.header_size, {job.payload, job.payload_size});
    });
  };
  marking.copy = [](uint8_t* to, Bytes from) {
    return inner.copy(to, from) && mark_initialised(to, from.size());
  };
  marking.place = [](uint8_t* to, Bytes from) {
    return inner.place(to, from) && mark_initialised(to, from.size());
  };
  marking.fetch_add = [](uint8_t* word, uint64_t addend, uint64_t& original) {
    return mark_initialised(word, sizeof original) && inner.fetch_add(word, addend, original);
  };
  marking.compare_swap = [](uint8_t* word, uint64_t compare, uint64_t swap, uint64_t& original) {
    return mark_initialised(word, sizeof original) &&
           inner.compare_swap(word, compare, swap, original);
  };
  return marking;
}

}  // namespace uroce::wire
