#include "lib/dropin/sysfs.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <uroce/verbs.h>

#include "lib/device/context.h"
#include "lib/dropin/injected_events.h"
#include "lib/dropin/listing.h"
#include "lib/dropin/process.h"
#include "lib/dropin/settings.h"
#include "lib/dropin/sysfs_layout.h"
#include "lib/dropin/totals.h"
#include "pmd/kernel/sockaddr.h"

namespace uroce::dropin {
namespace {

fs::path top() { return kDeviceFolder; }
fs::path interface_folder() { return fs::path(kPlatformFolder) / "net"; }
fs::path port_folder() { return top() / "ports/1"; }

template <class... Values>
std::string formatted(const char* format, Values... values) {
  std::array<char, 64> line{};
  std::snprintf(line.data(), line.size(), format, values...);
  return line.data();
}

/// As GUIDs and GIDs are shown: every digit, in groups of four.
template <class T>
std::string hex_groups(const T& value) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof value>>(value);
  std::string groups;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    groups += formatted(i == 0 ? "%02x%02x" : ":%02x%02x", bytes[i], bytes[i + 1]);
  }
  return groups;
}

/// The kernel interface that has each address.
std::map<IpAddress, std::string> interface_names() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  std::map<IpAddress, std::string> names;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    // An IPv4 address may have a label, as in eth0:1.
    const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));
    if (const std::optional<IpAddress> ip = ip_of(entry->ifa_addr)) names[*ip] = name;
  }
  return names;
}

Files fixed_files() {
  const fs::path node = kVerbsFolder;
  return {
      {node / "abi_version", {"1"}},
      {node / "ibdev", {listing.verbs.name}},
      {fs::path(kVerbsClass) / "abi_version", {"6"}},
      {fs::path(kPlatformFolder) / "numa_node", {"-1"}},
      {top() / "board_id", {"uroce"}},
      {top() / "hca_type", {"uroce"}},
      {top() / "node_desc", {"uroce"}},
      {top() / "node_type", {"1: CA"}},
      {port_folder() / "link_layer", {"Ethernet"}},
      {port_folder() / "lid", {"0x0"}},
      {port_folder() / "lid_mask_count", {"0"}},
      {port_folder() / "sm_lid", {"0x0"}},
      {port_folder() / "sm_sl", {"0"}},
  };
}

/// They are relative, so that they hold within the device's folder.
Files link_files() {
  Files files;
  for (const auto& [link, target] : sysfs_links()) {
    const fs::path way = target.parent_path().lexically_relative(link.parent_path());
    files[link] = {way / target.filename(), File::Kind::link};
  }
  return files;
}

void add_gids(Files& files, const wire::NetworkStatus& status) {
  const auto names = interface_names();
  std::array<char, IF_NAMESIZE> port_name{};
  if_indextoname(status.interface_index, port_name.data());
  for (size_t index = 0; index < status.addresses.size(); ++index) {
    const IpAddress& address = status.addresses[index];
    if (address.is_unspecified()) continue;
    files[port_folder() / "gids" / text(index)] = {hex_groups(address)};
    files[port_folder() / "gid_attrs/types" / text(index)] = {"RoCE v2"};
    const std::string name = names.contains(address) ? names.at(address) : port_name.data();
    if (name.empty()) continue;
    files[port_folder() / "gid_attrs/ndevs" / text(index)] = {name};
    // Programs expect one interface to a port.
    if (!has_place(interface_folder(), files) && (address.is_v4() || name == port_name.data())) {
      files[interface_folder() / name] = {"/sys/class/net/" + name, File::Kind::link};
    }
  }
}

void add_description(Files& files, ibv_context* context) {
  ibv_device_attr device{};
  ibv_port_attr port{};
  wire::NetworkStatus status;
  if (uroce_query_device(context, &device) != 0 || uroce_query_port(context, 1, &port) != 0 ||
      lib::control(context, [&](lib::Device& own) { status = own.engine().status(); }) != 0) {
    refuse(errno, uroce_last_error());
  }
  files.insert({
      {top() / "fw_ver", {device.fw_ver}},
      {top() / "hw_rev", {formatted("%x", device.hw_ver)}},
      {top() / "node_guid", {hex_groups(device.node_guid)}},
      {top() / "sys_image_guid", {hex_groups(device.sys_image_guid)}},
      {port_folder() / "cap_mask", {formatted("0x%08x", port.port_cap_flags)}},
      {port_folder() / "state", {status.link_up ? "4: ACTIVE" : "1: DOWN"}},
      {port_folder() / "phys_state", {status.link_up ? "5: LinkUp" : "3: Disabled"}},
      {port_folder() / "rate", {formatted("%g Gb/sec", status.megabits_per_second / 1000.0)}},
  });
  for (int index = 0; index < port.pkey_tbl_len; ++index) {
    __be16 pkey = 0;
    uroce_query_pkey(context, 1, index, &pkey);
    files[port_folder() / "pkeys" / text(index)] = {formatted("0x%04x", be16toh(pkey))};
  }
  add_gids(files, status);
}

void add_counters(Files& files, Counts counts) {
  for (const auto& [name, value] : counts)
    files[port_folder() / "hw_counters" / name] = {text(value)};
  const auto sum = [&](std::initializer_list<const char*> names) {
    uint64_t total = 0;
    for (const char* name : names) total += counts[name];
    return total;
  };
  const Counts standard{
      // InfiniBand counts data in words of four bytes.
      {"port_xmit_data", counts["tx_bytes"] / 4},
      {"port_rcv_data", counts["rx_bytes"] / 4},
      {"port_xmit_packets", counts["tx_packets"]},
      {"port_rcv_packets", counts["rx_packets"]},
      {"port_rcv_errors", sum({"rx_icrc_errors", "rx_malformed", "rx_bad_version", "rx_oversize",
                               "rx_port_errors", "rx_port_missed", "rx_port_no_mbuf"})},
      {"port_rcv_constraint_errors", counts["rx_pkey_violations"]},
      {"port_xmit_discards", sum({"tx_discards", "tx_over_mtu", "tx_port_errors", "ring_drops"})},
      {"link_downed",
       counts["link_downed"] + InjectedEvents(device_folder()).times_link_went_down()},
      // These count events of an InfiniBand link, which a RoCE port does not have.
      {"symbol_error", 0},
      {"link_error_recovery", 0},
      {"local_link_integrity_errors", 0},
      {"excessive_buffer_overrun_errors", 0},
      {"port_rcv_remote_physical_errors", 0},
      {"port_rcv_switch_relay_errors", 0},
      {"port_xmit_constraint_errors", 0},
      {"port_xmit_wait", 0},
      {"VL15_dropped", 0},
  };
  for (const auto& [name, value] : standard)
    files[port_folder() / "counters" / name] = {text(value)};
}

/// Whether either path lies within the other.
bool overlap(const fs::path& one, const fs::path& other) {
  return is_within(one, other) || is_within(other, one);  // NOLINT(*-suspicious-call-argument)
}

/// Prunes those of the folders whose entries come and go that a reader of `wanted` can see.
void prune_addresses(const FileTree& tree, const Files& files, const fs::path& wanted) {
  for (const auto& folder :
       {port_folder() / "gids", port_folder() / "gid_attrs", interface_folder()}) {
    if (overlap(folder, wanted)) tree.prune(folder, files);
  }
}

}  // namespace

Files device_nodes() {
  const File node{"/dev/null", File::Kind::link};
  return {{kCmPath, node}, {fs::path(kCmPath).replace_filename(listing.verbs.dev_name), node}};
}

std::map<fs::path, fs::path> sysfs_links() {
  return {{listing.verbs.ibdev_path, kDeviceFolder},
          {listing.verbs.dev_path, kVerbsFolder},
          {fs::path(kDeviceFolder) / "device", kPlatformFolder},
          {fs::path(kVerbsFolder) / "device", kPlatformFolder}};
}

void refresh_sysfs(const FileTree& tree, const fs::path& wanted, Use use) {
  tree.update("/", link_files());
  // Whoever lists a class goes on through its links.
  const bool lists_class = use == Use::read && (wanted == kDeviceClass || wanted == kVerbsClass);
  const fs::path path = lists_class ? kPlatformFolder : wanted;
  Files files = fixed_files();
  if (lists_class) tree.update(wanted, files);
  if (const auto context = device_if_at_hand()) {
    add_description(files, context.get());
    prune_addresses(tree, files, path);
  }
  if (overlap(path, port_folder() / "counters") || overlap(path, port_folder() / "hw_counters")) {
    add_counters(files, device_totals());
  }
  if (use == Use::look && !files.contains(path) && has_place(path, files)) {
    files = {{path, {.kind = File::Kind::folder}}};
  }
  // The way to a file of the kernel's interface leads through a link.
  tree.update(is_within(path, interface_folder()) ? interface_folder() : path, files);
}

void publish_sysfs(const FileTree& tree, ibv_context* context) {
  Files files;
  add_description(files, context);
  files.merge(fixed_files());
  prune_addresses(tree, files, kPlatformFolder);
  tree.update(kPlatformFolder, files);
}

}  // namespace uroce::dropin
