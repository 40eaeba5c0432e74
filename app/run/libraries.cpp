#include "app/run/libraries.h"

#include <unistd.h>

#include "app/common/parse.h"
#include "lib/dropin/variables.h"
#include "roce/base/error.h"

namespace uroce::app {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDirectName = "liburoce-direct.so";

bool is_there(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

OwnLibraries find_own_libraries() {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed = (here / UROCE_LIBRARIES_FROM_BINDIR).lexically_normal();
  const fs::path built = (here / "../../lib/dropin" / dropin::kPreloadedName).lexically_normal();
  const OwnLibraries found =
      is_there(built) ? OwnLibraries{built, here / kDirectName}
                      : OwnLibraries{installed / dropin::kPreloadedName, installed / kDirectName};
  if (!is_there(found.facade)) {
    refuse(ENOENT, printable(found.facade.native()), " is missing: install uroce again");
  }
  return found;
}

}  // namespace uroce::app
