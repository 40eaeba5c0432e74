#include "app/run/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <ranges>
#include <vector>

#include "app/common/parse.h"
#include "roce/base/error.h"

namespace uroce::app {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVerbsName = "libibverbs.so.1";
constexpr const char* kDirectName = "liburoce-direct.so";

bool is_there(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

std::vector<fs::path> paths_in(const char* variable) {
  const char* value = std::getenv(variable);
  std::vector<fs::path> paths;
  for (const auto part : std::views::split(std::string_view(value != nullptr ? value : ""), ':')) {
    if (!part.empty()) paths.emplace_back(std::string_view(part.begin(), part.end()));
  }
  return paths;
}

/// Empty if there is no such program.
fs::path folder_of_program(const std::string& program) {
  std::vector<fs::path> folders{""};
  if (program.find('/') == std::string::npos) folders = paths_in("PATH");
  for (const fs::path& folder : folders) {
    std::error_code missing;
    const fs::path path = fs::canonical(folder / program, missing);
    if (!missing && access(path.c_str(), X_OK) == 0) return path.parent_path();
  }
  return {};
}

/// What the dynamic loader picks, or nothing.
fs::path loaders_choice() {
  void* handle = dlopen(kVerbsName, RTLD_LAZY);
  link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
    return {};
  return map->l_name;
}

}  // namespace

OwnLibraries find_own_libraries() {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed = (here / UROCE_LIBRARIES_FROM_BINDIR).lexically_normal();
  const OwnLibraries found =
      is_there(here / kDirectName)
          ? OwnLibraries{(here / "../../lib/dropin" / kVerbsName).lexically_normal(),
                         here / kDirectName}
          : OwnLibraries{installed / kVerbsName, installed / kDirectName};
  if (!is_there(found.facade)) {
    refuse(ENOENT, printable(found.facade.native()), " is missing: install uroce again");
  }
  return found;
}

fs::path find_system_verbs(const std::string& program) {
  // Conda and its kind keep a copy beside their programs, which find it through their RPATH.
  const fs::path folder = folder_of_program(program);
  if (const fs::path own = folder.parent_path() / "lib" / kVerbsName;
      !folder.empty() && is_there(own)) {
    return own;
  }
  const fs::path chosen = loaders_choice();
  if (chosen.empty()) refuse(ENOENT, "there is no ", kVerbsName, ": install libibverbs1");
  return fs::absolute(chosen);
}

}  // namespace uroce::app
