// What uroce-run asked for, as it was when the program started.
#pragma once

#include <uroce/device.h>

#include <filesystem>
#include <string>

#include "pmd/host/impairment.h"
#include "pmd/shared/open.h"
#include "pmd/udp/options.h"

namespace uroce::dropin {

struct TestSettings {
  /// Empty unless an option needs to see the job's frames.
  std::string job_path;
  std::string capture_path;
  pmd::Impairment impairment;
  Duration delay{};
  /// As kLimitsVariable holds them.
  std::string lowered_limits;
  bool reports = false;

  /// Throws Error.
  [[nodiscard]] uroce_limits limits() const;
};

udp::Options read_udp_options();

struct Settings {
  shared::Place place;
  std::string direct_library;
  std::string direct_port;
  bool verbose = false;
  /// For uroce_device_attr.
  uint32_t recovery_flags = 0;
  uint64_t window_memory = 0;
  /// Its name is empty without --udp.
  udp::Options udp = read_udp_options();
  TestSettings tests;

  [[nodiscard]] bool is_direct() const { return !direct_library.empty(); }
  [[nodiscard]] bool is_on_udp() const { return !udp.name.empty(); }
  [[nodiscard]] bool is_first_of_private_job() const noexcept;
  [[nodiscard]] const char* mode() const {
    if (is_direct()) return "direct";
    if (is_on_udp()) return "udp";
    return place.private_name.empty() ? "shared" : "private";
  }
};

const Settings& settings();

/// Where the device's processes keep its files. Makes the folder if need be. Throws Error.
std::filesystem::path device_folder();

}  // namespace uroce::dropin
