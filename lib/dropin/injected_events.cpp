#include "lib/dropin/injected_events.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "pmd/kernel/folder_entries.h"

namespace uroce::dropin {
namespace {

Descriptor create_or_open(const std::filesystem::path& path) {
  return opened(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), "cannot write ",
                path.native());
}

}  // namespace

InjectedEvents::InjectedEvents(const std::filesystem::path& device_folder)
    : link_file_(device_folder / "link-changes"), failures_folder_(device_folder / "qps-to-fail") {}

uint64_t InjectedEvents::link_changes() const {
  struct stat file{};
  return stat(link_file_.c_str(), &file) == 0 ? file.st_size : 0;
}

void InjectedEvents::set_link(bool up) const {
  const uint64_t changes = link_changes();
  if (up == (changes % 2 == 0)) return;
  if (ftruncate(create_or_open(link_file_).get(), static_cast<off_t>(changes + 1)) != 0) {
    refuse_with_errno("cannot write ", link_file_.native());
  }
}

bool InjectedEvents::is_link_down() const { return link_changes() % 2 == 1; }

uint64_t InjectedEvents::times_link_went_down() const { return (link_changes() + 1) / 2; }

void InjectedEvents::request_qp_failure(uint32_t number) const {
  std::filesystem::create_directory(failures_folder_);
  create_or_open(failures_folder_ / text(number));
}

std::set<int> InjectedEvents::requested_qp_failures() const { return numbers_in(failures_folder_); }

bool InjectedEvents::take_qp_failure(uint32_t number) const {
  return unlink((failures_folder_ / text(number)).c_str()) == 0;
}

}  // namespace uroce::dropin
