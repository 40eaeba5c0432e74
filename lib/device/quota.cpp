#include "lib/device/quota.h"

#include <array>

#include "lib/base/boundary.h"

namespace uroce::lib {
namespace {

struct Limit {
  Quota::Field field;
  /// As ibv_query_device calls it, where it does.
  const char* name;
  uint32_t most;
};

constexpr auto kLimits = std::to_array<Limit>({
    {&uroce_limits::qp, "max_qp", 262'144},
    {&uroce_limits::qp_wr, "max_qp_wr", 32'768},
    {&uroce_limits::sge, "max_sge", 32},
    {&uroce_limits::inline_data, "max_inline_data", 512},
    {&uroce_limits::rd_atomic, "max_qp_rd_atom", 128},
    {&uroce_limits::pd, "max_pd", 262'144},
    {&uroce_limits::mr, "max_mr", 8'388'608},
    {&uroce_limits::mw, "max_mw", 4'194'304},
    {&uroce_limits::cq, "max_cq", 524'288},
    {&uroce_limits::cqe, "max_cqe", 1'048'575},
    {&uroce_limits::srq, "max_srq", 65'536},
    {&uroce_limits::srq_wr, "max_srq_wr", 32'768},
    {&uroce_limits::ah, "max_ah", 65'536},
    {&uroce_limits::xrcd, "max_xrcd", 65'536},
    {&uroce_limits::mcast_grp, "max_mcast_grp", 8'192},
    {&uroce_limits::mcast_qp_attach, "max_mcast_qp_attach", 64},
});

constexpr uint64_t kMostRegionBytes = uint64_t{32} << 40;
constexpr uint64_t kMostDeviceMemory = uint64_t{16} << 20;

const char* limit_name(Quota::Field field) {
  return std::ranges::find(kLimits, field, &Limit::field)->name;
}

template <class T>
void settle(T& limit, T most, const char* name) {
  if (limit > most) refuse(EINVAL, "the limit ", name, " can be ", most, " at most, not ", limit);
  if (limit == 0) limit = most;
}

}  // namespace

void lower_limit(uroce_limits& limits, std::string_view name, uint64_t value) {
  if (name == "max_mr_size") return settle(limits.mr_size = value, kMostRegionBytes, "max_mr_size");
  if (name == "max_dm_size")
    return settle(limits.dm_size = value, kMostDeviceMemory, "max_dm_size");
  std::string others;
  for (const Limit& limit : kLimits) {
    others += text(limit.name, ", ");
    if (name != limit.name) continue;
    settle(value, uint64_t{limit.most}, limit.name);
    limits.*limit.field = static_cast<uint32_t>(value);
    return;
  }
  refuse(EINVAL, "'", name, "' is not a limit: the limits are ", others,
         "max_mr_size and max_dm_size");
}

Quota::Quota(const uroce_limits* lower) : limits_(read_sized(lower, "uroce_limits")) {
  for (const Limit& limit : kLimits) settle(limits_.*limit.field, limit.most, limit.name);
  settle(limits_.mr_size, kMostRegionBytes, "max_mr_size");
  settle(limits_.dm_size, kMostDeviceMemory, "max_dm_size");
}

void Quota::take(Field field) {
  if (used_.*field == limits_.*field) {
    refuse(ENOMEM, "the device is at its ", limit_name(field), " of ", limits_.*field);
  }
  ++(used_.*field);
}

void Quota::take_device_memory(uint64_t size) {
  if (size > limits_.dm_size - used_.dm_size) {
    refuse(size > limits_.dm_size ? EINVAL : ENOMEM, "length is ", size, ", and only ",
           limits_.dm_size - used_.dm_size, " bytes of max_dm_size are free");
  }
  used_.dm_size += size;
}

void Quota::check(std::string_view name, uint64_t value, Field field) const {
  if (value <= limits_.*field) return;
  refuse(EINVAL, name, " is ", value, ", over the device's ", limit_name(field), " of ",
         limits_.*field);
}

}  // namespace uroce::lib
