#include "lib/dropin/job.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "pmd/kernel/folder_entries.h"

namespace uroce::dropin {
namespace {

constexpr std::string_view kJobPrefix = "job-";

/// The process that started the job whose file has that name, or 0.
pid_t starter_of(std::string_view name) {
  pid_t starter = 0;
  if (name.starts_with(kJobPrefix)) {
    std::from_chars(name.data() + kJobPrefix.size(), name.data() + name.size(), starter);
  }
  return starter;
}

uint64_t fingerprint_of(Bytes frame) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(frame.data()), frame.size()});
}

}  // namespace

std::filesystem::path Job::new_path(const std::filesystem::path& runtime_folder) {
  for (const std::string& name : names_in(runtime_folder)) {
    const pid_t starter = starter_of(name);
    if (starter <= 0 || kill(starter, 0) == 0) continue;
    const std::filesystem::path path = runtime_folder / name;
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
  }
  return runtime_folder / text(kJobPrefix, getpid(), "-", std::random_device()());
}

void Job::remove_if_started_here(const std::string& path) noexcept {
  const std::string_view whole = path;
  if (starter_of(whole.substr(whole.rfind('/') + 1)) == getpid()) unlink(path.c_str());
}

Job::Job(const std::filesystem::path& path) {
  const Descriptor file =
      opened(path.empty() ? memfd_create("uroce-job", MFD_CLOEXEC)
                          : open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600),
             "cannot open ", path.native());
  // The mapping keeps this lock, which tells new_path() that the file is in use.
  flock(file.get(), LOCK_SH);
  // Allocated now: touching a page for which there is no room would raise SIGBUS.
  errno = posix_fallocate(file.get(), 0, sizeof(State));
  if (errno != 0) refuse_with_errno("cannot make ", path.native());
  void* start = mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) refuse_with_errno("cannot map ", path.native());
  state_.reset(static_cast<State*>(start));
}

void Job::Unmap::operator()(State* state) const { munmap(state, sizeof *state); }

void Job::note_sent(Bytes frame) {
  const uint64_t fingerprint = fingerprint_of(frame);
  Bucket& bucket = state_->sent[fingerprint % state_->sent.size()];
  bucket.fingerprints[bucket.insertions++ % bucket.fingerprints.size()] = fingerprint;
}

bool Job::has_sent(Bytes frame) const {
  const uint64_t fingerprint = fingerprint_of(frame);
  const Bucket& bucket = state_->sent[fingerprint % state_->sent.size()];
  return std::ranges::any_of(bucket.fingerprints,
                             [=](const auto& other) { return other == fingerprint; });
}

}  // namespace uroce::dropin
