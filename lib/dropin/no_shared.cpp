// Stands in until the shared device is built.
#include <sys/stat.h>

#include "lib/descriptor.h"
#include "lib/shared/open.h"

namespace uroce::shared {

std::filesystem::path runtime_folder(const std::string& runtime_dir) {
  const std::string path = runtime_dir.empty() ? text("/dev/shm/uroce-", geteuid()) : runtime_dir;
  struct stat found{};
  if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || lstat(path.c_str(), &found) != 0) {
    lib::refuse_with_errno("cannot make ", path);
  }
  if (found.st_uid != geteuid()) refuse(EACCES, path, " is another user's");
  return path;
}

std::filesystem::path device_folder(const Place&) { refuse(ENODEV, "give uroce-run a PORT"); }

std::unique_ptr<Port> open_port(const Place&) { refuse(ENODEV, "give uroce-run a PORT"); }

}  // namespace uroce::shared
