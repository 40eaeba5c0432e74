// A process's QPs and counters, for `uroce-run --list`. Fields go by name, so releases may differ.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace uroce::shared {

struct Field {
  std::string name;
  std::variant<uint64_t, std::string> value;
};

struct Report {
  using Fields = std::vector<Field>;

  struct Qp {
    Fields facts;
    Fields counters;
  };

  Fields facts;
  Fields counters;
  std::vector<Qp> qps;
};

std::string encode(const Report& report);
/// Any bytes make some report.
Report decode_report(const std::string& encoded);

/// Asks each of the user's processes that has a device open. Throws Error.
std::vector<Report> survey(const std::string& runtime_dir);

}  // namespace uroce::shared
