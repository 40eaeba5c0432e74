// Where the device appears under /sys and /dev. It is laid out as Linux lays out a platform device:
// hwloc hides the virtual ones.
#pragma once

#include <array>
#include <string_view>

namespace uroce::dropin {

/// Every path of the device contains this word, which lets all other paths pass at once.
inline constexpr const char* kPathKeyword = "infiniband";

inline constexpr std::string_view kPlatformFolder = "/sys/devices/platform/uroce_infiniband";
inline constexpr std::string_view kDeviceFolder =
    "/sys/devices/platform/uroce_infiniband/infiniband/uroce0";
inline constexpr std::string_view kVerbsFolder =
    "/sys/devices/platform/uroce_infiniband/infiniband_verbs/uverbs0";
inline constexpr std::string_view kDeviceClass = "/sys/class/infiniband";
inline constexpr std::string_view kVerbsClass = "/sys/class/infiniband_verbs";
inline constexpr std::string_view kNodeFolder = "/dev/infiniband";

/// The folders that the device adds to the system's own.
inline constexpr std::array kAddedFolders{kPlatformFolder, kDeviceClass, kVerbsClass, kNodeFolder};

}  // namespace uroce::dropin
