#include "app/common/eal.h"

#include <fcntl.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_log.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "app/common/parse.h"
#include "roce/base/error.h"

namespace uroce::app {
namespace {

/// The end of DPDK's log. It is never destroyed, as DPDK's threads may log while the program exits.
class HeldLog {
 public:
  static HeldLog& instance() {
    static auto* const log = new HeldLog;
    return *log;
  }

  void capture() {
    const auto write = [](void* log, const char* bytes, size_t size) {
      static_cast<HeldLog*>(log)->append({bytes, size});
      return static_cast<ssize_t>(size);
    };
    rte_openlog_stream(fopencookie(this, "w", {.write = write}));
  }

  std::string indented() {
    const std::scoped_lock lock(mutex_);
    std::istringstream lines(held_);
    std::string all;
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty()) all += text("\n  ", printable(line));
    }
    return all;
  }

 private:
  void append(std::string_view more) {
    constexpr size_t kMostKept = 1024;
    const std::scoped_lock lock(mutex_);
    held_ += more;
    if (held_.size() > kMostKept) held_.erase(0, held_.find('\n', held_.size() - kMostKept));
  }

  std::mutex mutex_;
  std::string held_;
};

/// The EAL answers a bad option with pages of usage on standard output, where results belong.
/// Only the locked stream is turned away, so that other threads lose none of their output.
class MutedOutput {
 public:
  MutedOutput() {
    flockfile(stdout);
    std::fflush(stdout);
    std::swap(stdout->_fileno, other_);
  }
  MutedOutput(const MutedOutput&) = delete;
  MutedOutput& operator=(const MutedOutput&) = delete;
  ~MutedOutput() {
    std::fflush(stdout);
    std::swap(stdout->_fileno, other_);
    funlockfile(stdout);
    close(other_);
  }

 private:
  int other_ = open("/dev/null", O_WRONLY | O_CLOEXEC);
};

/// Some releases of DPDK answer a bad option with exit(), which would take the held log along.
class ExitMessage {
 public:
  explicit ExitMessage(const std::string& advice) {
    advice_ = &advice;
    std::atexit([] {
      if (advice_ == nullptr) return;
      const std::string words = text("DPDK did not start: ", *advice_, Eal::complaints());
      std::fprintf(stderr, "%s\n", words.c_str());
    });
  }
  ExitMessage(const ExitMessage&) = delete;
  ExitMessage& operator=(const ExitMessage&) = delete;
  ~ExitMessage() { advice_ = nullptr; }

 private:
  static inline const std::string* advice_ = nullptr;
};

bool has_memif_port() {
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_info_get(id, &info) != 0) continue;
    if (std::string_view(info.driver_name) == "net_memif") return true;
  }
  return false;
}

}  // namespace

Eal::Eal(const std::string& program, const EalArguments& arguments, unsigned lcores,
         const std::string& advice)
    : words_(arguments.completed(lcores)) {
  words_.insert(words_.begin(), program);
  for (std::string& word : words_) argv_.push_back(word.data());
  argv_.push_back(nullptr);

  if (arguments.set_a_log_level()) {
    rte_openlog_stream(stderr);
  } else {
    HeldLog::instance().capture();
  }
  const MutedOutput muted;
  const ExitMessage exit_message(advice);
  const int argc = static_cast<int>(words_.size());
  const int used = rte_eal_init(argc, argv_.data());
  if (used < 0) {
    refuse(rte_errno, "DPDK did not start (", rte_strerror(rte_errno), "): ", advice, complaints());
  }
  had_memif_port_ = has_memif_port();
  if (used + 1 < argc) {
    const std::string stray = printable(argv_[used + 1]);
    clean_up();
    refuse(EINVAL, "'", stray, "' is not an EAL option: ", advice);
  }
}

Eal::~Eal() { clean_up(); }

// A closed memif port leaves its listener registered with the interrupt thread, which never stops.
// That thread would crash on it if rte_eal_cleanup() unmapped the heap.
void Eal::clean_up() const {
  if (!had_memif_port_) {
    rte_eal_cleanup();
    return;
  }
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) {
    if (rte_eth_dev_stop(id) == 0) rte_eth_dev_close(id);
  }
}

std::string Eal::complaints() { return HeldLog::instance().indented(); }

void Eal::require_port(uint16_t port_id) {
  if (rte_eth_dev_is_valid_port(port_id) != 0) return;
  std::string ports;
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) {
    std::array<char, RTE_ETH_NAME_MAX_LEN> name{};
    rte_eth_dev_get_name_by_port(id, name.data());
    ports += text(ports.empty() ? "" : ", ", id, " (", name.data(), ")");
  }
  if (!ports.empty()) refuse(ENODEV, "there is no port ", port_id, ": --port-id may be ", ports);
  refuse(ENODEV, "DPDK found no port: check the --vdev, or that the device after -a is bound to a ",
         "DPDK driver (dpdk-devbind.py --status)");
}

}  // namespace uroce::app
