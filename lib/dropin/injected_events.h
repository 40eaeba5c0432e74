// What uroce-run --link and --fail-qp ask of a device's processes, as files in its folder. The
// state of the link thus also holds for processes that start later.
#pragma once

#include <filesystem>
#include <set>

namespace uroce::dropin {

/// Its functions throw Error.
class InjectedEvents {
 public:
  explicit InjectedEvents(const std::filesystem::path& device_folder);

  void set_link(bool up) const;
  [[nodiscard]] bool is_link_down() const;
  [[nodiscard]] uint64_t times_link_went_down() const;

  void request_qp_failure(uint32_t number) const;
  [[nodiscard]] std::set<int> requested_qp_failures() const;
  /// Removes the request, and returns whether there was one.
  bool take_qp_failure(uint32_t number) const;  // NOLINT(modernize-use-nodiscard)

 private:
  [[nodiscard]] uint64_t link_changes() const;

  /// Its length is the number of times that the link has changed, starting from up.
  std::filesystem::path link_file_;
  /// It has an empty file for each QP that is to fail.
  std::filesystem::path failures_folder_;
};

}  // namespace uroce::dropin
