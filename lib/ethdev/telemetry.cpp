#include "lib/ethdev/telemetry.h"

#include <charconv>

#include "lib/device/diagnostics.h"
#include "pmd/ethdev/telemetry_reply.h"
#include "pmd/host/settings.h"
#include "roce/resource/qp_state.h"

namespace uroce::lib {
namespace {

using pmd::TelemetryReply;

// A reply holds 256 names or 512 numbers, and 16 KiB.
constexpr size_t kCountersPerPage = 128;
constexpr size_t kQpsPerPage = 500;

struct Shown {
  Device* device;
  std::string port;
};

struct Devices {
  /// Held for a whole request.
  std::mutex mutex;
  std::map<std::string, Shown, std::less<>> by_name;
};

// Never destroyed, as a request may come while the program exits.
Devices& devices() {
  static auto* const all = new Devices;
  return *all;
}

/// What follows a command: a device's name, and perhaps a number.
struct Request {
  const Shown& shown;
  Device& device;
  std::optional<uint32_t> number;
};

uint32_t parse_number(std::string_view word) {
  const bool is_hex = word.starts_with("0x");
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(word.data() + (is_hex ? 2 : 0),
                                            word.data() + word.size(), number, is_hex ? 16 : 10);
  if (error != std::errc() || end != word.data() + word.size()) {
    refuse(EINVAL, pmd::in_quotes(word), " is not a number");
  }
  return number;
}

Request parse_request(std::string_view words) {
  const size_t comma = words.find(',');
  const std::string_view name = words.substr(0, comma);
  const auto found = devices().by_name.find(name);
  if (found == devices().by_name.end()) {
    refuse(ENODEV, "name a device of /uroce/list, not ", pmd::in_quotes(name));
  }
  Request request{found->second, *found->second.device};
  if (comma != std::string_view::npos) request.number = parse_number(words.substr(comma + 1));
  return request;
}

template <class T>
std::span<const T> page_of(const std::vector<T>& all, size_t size, const Request& request,
                           TelemetryReply& reply) {
  const size_t pages = std::max<size_t>((all.size() + size - 1) / size, 1);
  const size_t page = request.number.value_or(0);
  if (page >= pages) refuse(EINVAL, "the last page is ", pages - 1);
  reply.add("page", page);
  reply.add("pages", pages);
  return std::span(all).subspan(page * size, std::min(size, all.size() - page * size));
}

void tell_info(const Request& request, TelemetryReply& reply) {
  const wire::NetworkStatus& status = request.device.engine().status();
  reply.add("port", request.shown.port);
  reply.add("link", status.link_up ? "up" : "down");
  reply.add("mac", to_string(status.mac));
  reply.add("mtu", status.mtu);
  std::vector<uint32_t> qps;
  for (const auto& engine : request.device.engines()) qps.push_back(engine->qps);
  reply.add("qps_by_engine", qps);
}

void tell_counters(const Request& request, TelemetryReply& reply) {
  const std::vector<pmd::NamedCount> counts = device_counts(request.device);
  reply.add("counters", page_of(counts, kCountersPerPage, request, reply));
}

void tell_qps(const Request& request, TelemetryReply& reply) {
  std::vector<uint32_t> numbers;
  for (const Context* context : request.device.contexts) {
    for (const Object& handle : context->objects(Kind::qp)) {
      numbers.push_back(value_of(static_cast<const QpHandle&>(handle).qp().number));
    }
  }
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  reply.add("qps", page_of(numbers, kQpsPerPage, request, reply));
}

void tell_qp(const Request& request, TelemetryReply& reply) {
  const uint32_t number = request.number.value_or(0);
  const roce::Qp* qp = number <= kMask24 ? request.device.resources().qps.find(number) : nullptr;
  if (qp == nullptr) refuse(ENOENT, "name a QP of /uroce/qps, after the device");
  const uroce_qp_status status = status_of(*qp);
  reply.add("state", roce::name_of(qp->state));
  reply.add("engine", status.engine);
  reply.add("waiting_for", status.waiting_for);
  if (status.vendor_err != 0) reply.add("cause", uroce_vendor_err_str(status.vendor_err));
  reply.add("recovery", status.recovery);
  reply.add("window", status.window);
  reply.add("round_trip_ns", status.round_trip_ns);
  reply.add("next_psn", status.next_psn);
  reply.add("unacknowledged_psn", status.unacknowledged_psn);
  reply.add("expected_psn", status.expected_psn);
  reply.add("counters", qp_counts(*qp));
}

template <void (*tell)(const Request&, TelemetryReply&)>
int answer(const char* /*command*/, const char* parameters, rte_tel_data* data) noexcept {
  try {
    TelemetryReply reply(data);
    const std::lock_guard held(devices().mutex);
    const Request request = parse_request(parameters == nullptr ? "" : parameters);
    if (!request.device.visit([&] { tell(request, reply); })) {
      refuse(ETIMEDOUT, "the device is single-threaded, and is not being polled");
    }
  } catch (const std::exception& error) {
    TelemetryReply(data).add("error", error.what());
  }
  return 0;
}

int list(const char* /*command*/, const char* /*parameters*/, rte_tel_data* data) noexcept {
  rte_tel_data_start_array(data, RTE_TEL_STRING_VAL);
  const std::lock_guard held(devices().mutex);
  for (const auto& item : devices().by_name)
    rte_tel_data_add_array_string(data, item.first.c_str());
  return 0;
}

[[gnu::constructor]] void register_commands() {
  rte_telemetry_register_cmd("/uroce/list", list,
                             "Returns the devices' names. Takes no parameters");
  rte_telemetry_register_cmd("/uroce/info", answer<tell_info>,
                             "Returns a device's port and engines. Parameters: name");
  rte_telemetry_register_cmd("/uroce/counters", answer<tell_counters>,
                             "Returns a page of a device's counters. Parameters: name[,page]");
  rte_telemetry_register_cmd("/uroce/qps", answer<tell_qps>,
                             "Returns a page of a device's QP numbers. Parameters: name[,page]");
  rte_telemetry_register_cmd("/uroce/qp", answer<tell_qp>,
                             "Returns a QP's state and counters. Parameters: name,number");
}

}  // namespace

void show_in_telemetry(Device& device, const std::string& port) {
  const std::lock_guard held(devices().mutex);
  devices().by_name[device.verbs().name] = {&device, port};
}

void hide_from_telemetry(Device& device) {
  const std::lock_guard held(devices().mutex);
  std::erase_if(devices().by_name, [&](const auto& item) { return item.second.device == &device; });
}

}  // namespace uroce::lib
