// A dictionary for dpdk-telemetry.py.
#pragma once

#include <new>
#include <span>
#include <string>

#include "pmd/ethdev/dpdk.h"
#include "pmd/port.h"

namespace uroce::pmd {

class TelemetryReply {
 public:
  /// Empties `data`.
  explicit TelemetryReply(rte_tel_data* data) : data_(data) { rte_tel_data_start_dict(data); }

  void add(const char* name, const char* text) { rte_tel_data_add_dict_string(data_, name, text); }
  void add(const char* name, const std::string& text) { add(name, text.c_str()); }
  void add(const char* name, uint64_t number) { add_to_dict(data_, name, number); }

  void add(const char* name, std::span<const uint32_t> numbers) {
    rte_tel_data* list = add_container(name);
    rte_tel_data_start_array(list, RTE_TEL_INT_VAL);
    for (const uint32_t number : numbers)
      rte_tel_data_add_array_int(list, static_cast<int>(number));
  }

  void add(const char* name, std::span<const NamedCount> counts) {
    TelemetryReply inner(add_container(name));
    for (const NamedCount& count : counts) inner.add(count.name, count.value);
  }

 private:
  rte_tel_data* add_container(const char* name) {
    rte_tel_data* inner = rte_tel_data_alloc();
    if (inner == nullptr) throw std::bad_alloc();
    rte_tel_data_start_dict(inner);
    rte_tel_data_add_dict_container(data_, name, inner, /*keep=*/0);
    return inner;
  }

  rte_tel_data* data_;
};

}  // namespace uroce::pmd
