#include "app/common/eal_arguments.h"

#include <sched.h>
#include <strings.h>

#include <algorithm>

#include "roce/base/error.h"

namespace uroce::app {
namespace {

/// Left alone, the EAL pins every program's main thread to the same first CPU. This deals out the
/// allowed CPUs instead, and the scheduler chooses within each lcore's share.
///
/// dpdk-dumpcap numbers its lcore after its first CPU. That is CPU 0, or our first CPU if it is in
/// our cpuset. We leave both numbers free, because two processes with one lcore number corrupt that
/// lcore's mbuf cache.
std::string floating_lcores(unsigned wanted) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    refuse(errno, "cannot read the CPU affinity: choose the CPUs with the EAL's -l");
  }
  std::vector<std::string> shares(std::min<unsigned>(wanted, CPU_COUNT(&allowed)));
  size_t first_cpu = 0;
  for (size_t cpu = 0, dealt = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    if (dealt == 0) first_cpu = cpu;
    std::string& share = shares[dealt++ % shares.size()];
    share += text(share.empty() ? "" : ",", cpu);
  }
  std::string option = "--lcores=";
  size_t lcore = 0;
  for (const std::string& share : shares) {
    if (++lcore == first_cpu) ++lcore;
    option += text(option.ends_with('=') ? "" : ",", lcore, "@(", share, ")");
  }
  return option;
}

/// A short option may be joined to its value, and a long one by "=".
bool is_option(std::string_view word, std::string_view option) {
  return option.size() == 2 ? word.starts_with(option) : word.substr(0, word.find('=')) == option;
}

/// The EAL's forms are 03:00.0, 0000:03:00.0, pci:ADDRESS and bus=pci,addr=ADDRESS.
bool is_pci_device(std::string_view device) {
  if (device.starts_with("pci:") || device.starts_with("bus=pci")) return true;
  const std::string_view name = device.substr(0, device.find(','));
  return name.find('.') != std::string_view::npos &&
         name.find_first_not_of("0123456789abcdefABCDEF:.") == std::string_view::npos;
}

}  // namespace

bool EalArguments::name_a_port() const { return have({"-a", "--allow", "--vdev"}); }

bool EalArguments::set_a_log_level() const { return have({"--log-level"}); }

std::vector<std::string> EalArguments::completed(unsigned lcores) const {
  // The EAL would wait for ever for a primary process that has not finished starting.
  if (ask_to_be_secondary()) {
    refuse(EOPNOTSUPP, "--proc-type=secondary cannot work, as only a primary process controls the ",
           "ports: leave it out, and give a --file-prefix to run beside another DPDK program");
  }
  std::vector<std::string> all;
  if (!have({"-l", "--lcores", "-c", "--coremask"})) all.push_back(floating_lcores(lcores));
  if (!set_a_log_level()) all.emplace_back("--log-level=error");
  // Unless it is given a list of PCI devices, the EAL probes them all.
  if (!name_a_pci_device()) all.emplace_back("--no-pci");
  const bool want_huge_pages =
      have({"-a", "--allow", "--huge-dir", "--huge-unlink", "--socket-mem", "--numa-mem",
            "--socket-limit", "--numa-limit", "--in-memory", "--single-file-segments",
            "--match-allocations", "--proc-type"});
  if (!want_huge_pages) {
    all.insert(all.end(), {"--no-huge", "--no-shconf"});
    if (!have({"-m", "--memory-size"})) all.insert(all.end(), {"-m", "512"});
  }
  // The EAL refuses some options that are given twice.
  std::erase_if(
      all, [this](const std::string& word) { return word.starts_with("--no-") && have({word}); });
  all.insert(all.end(), words_.begin(), words_.end());
  return all;
}

bool EalArguments::name_a_pci_device() const {
  std::string_view previous;
  for (const std::string_view word : words_) {
    if ((previous == "-a" || previous == "--allow") && is_pci_device(word)) return true;
    for (const std::string_view joined : {"-a", "--allow="}) {
      if (word.starts_with(joined) && is_pci_device(word.substr(joined.size()))) return true;
    }
    previous = word;
  }
  return false;
}

bool EalArguments::ask_to_be_secondary() const {
  std::string joined;
  for (const std::string& word : words_) {
    joined = joined == "--proc-type" ? text(joined, "=", word) : word;
    if (strcasecmp(joined.c_str(), "--proc-type=secondary") == 0) return true;
  }
  return false;
}

bool EalArguments::have(std::initializer_list<std::string_view> options) const {
  return std::ranges::any_of(words_, [&](const std::string& word) {
    return std::ranges::any_of(options, [&](auto option) { return is_option(word, option); });
  });
}

}  // namespace uroce::app
