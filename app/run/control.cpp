#include "app/run/control.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "lib/dropin/injected_events.h"
#include "lib/dropin/settings.h"
#include "lib/shared/report.h"

namespace uroce::app {
namespace {

using shared::Report;

/// Empty or 0 if there is no such fact.
template <class Value>
Value fact(const Report::Fields& facts, std::string_view name) {
  const auto field = std::ranges::find(facts, name, &shared::Field::name);
  const Value* value = field != facts.end() ? std::get_if<Value>(&field->value) : nullptr;
  return value != nullptr ? *value : Value();
}

/// 0 if there is no such process.
uint64_t parent_of(uint64_t pid) {
  std::ifstream status(text("/proc/", pid, "/status"));
  uint64_t parent = 0;
  for (std::string name; status >> name && name != "PPid:";) getline(status, name);
  status >> parent;
  return parent;
}

bool descends_from(uint64_t pid, uint64_t ancestor) {
  while (pid != ancestor && pid != 0) pid = parent_of(pid);
  return pid == ancestor;
}

/// A process carries out what was injected before it answers.
std::vector<Report> call_processes() {
  return shared::survey(dropin::settings().place.runtime_dir);
}

/// The folders of the devices on which `pid` or a descendant is a process that `matches`.
std::set<std::string> devices_of(uint64_t pid, auto matches) {
  std::set<std::string> folders;
  for (const Report& process : call_processes()) {
    const auto folder = fact<std::string>(process.facts, "folder");
    const bool is_meant = pid == 0 || descends_from(fact<uint64_t>(process.facts, "pid"), pid);
    if (!folder.empty() && is_meant && matches(process)) folders.insert(folder);
  }
  return folders;
}

}  // namespace

void set_link(bool up, uint64_t pid) {
  const std::set<std::string> folders = pid == 0
                                            ? std::set<std::string>{dropin::device_folder()}
                                            : devices_of(pid, [](const Report&) { return true; });
  if (folders.empty()) {
    refuse(ESRCH, "neither process ", pid, " nor its descendants have a uroce device open");
  }
  for (const std::string& folder : folders) dropin::InjectedEvents(folder).set_link(up);
  call_processes();
}

void fail_qp(uint32_t number, uint64_t pid) {
  const std::set<std::string> folders = devices_of(pid, [=](const Report& process) {
    return std::ranges::any_of(process.qps, [=](const Report::Qp& qp) {
      return fact<uint64_t>(qp.facts, "qpn") == number;
    });
  });
  if (folders.empty()) refuse(ENOENT, "there is no QP ", number, ": --list shows them");
  if (folders.size() > 1) refuse(EINVAL, "several devices have a QP ", number, ": give --pid");
  const dropin::InjectedEvents events(*folders.begin());
  events.request_qp_failure(number);
  call_processes();
  if (events.take_qp_failure(number))
    refuse(ENOENT, "QP ", number, " no longer exists, or its process does not answer");
}

}  // namespace uroce::app
