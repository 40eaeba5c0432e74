// What a user's EAL arguments say, and the defaults that go with them. Free of DPDK.
#pragma once

#include <string>
#include <vector>

namespace uroce::app {

class EalArguments {
 public:
  EalArguments() = default;
  explicit EalArguments(std::vector<std::string> words) : words_(std::move(words)) {}

  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] bool name_a_port() const;
  [[nodiscard]] bool set_a_log_level() const;

  /// The arguments with defaults for what they leave open: no PCI device but those named, no huge
  /// pages without one, and up to `lcores` lcores that share out this thread's CPUs.
  [[nodiscard]] std::vector<std::string> completed(unsigned lcores) const;

 private:
  [[nodiscard]] bool name_a_pci_device() const;
  [[nodiscard]] bool ask_to_be_secondary() const;
  [[nodiscard]] bool have(std::initializer_list<std::string_view> options) const;

  std::vector<std::string> words_;
};

}  // namespace uroce::app
