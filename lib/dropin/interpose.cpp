#include "lib/dropin/interpose.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace uroce::dropin {
namespace {

/// Python's wheels add a hash to the name of a library that they bundle.
bool names_libibverbs(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return std::string_view(slash != nullptr ? slash + 1 : path).starts_with("libibverbs");
}

/// The copy that the program has loaded, which RTLD_NEXT misses if dlopen() loaded it privately,
/// or else the system's. It then stays loaded.
void* open_libibverbs() {
  const char* path = "libibverbs.so.1";
  const auto look = [](dl_phdr_info* library, size_t /*size*/, void* found) {
    if (!names_libibverbs(library->dlpi_name)) return 0;
    *static_cast<const char**>(found) = library->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(look, static_cast<void*>(&path));
  return dlopen(path, RTLD_LAZY);
}

}  // namespace

bool is_in_libibverbs(const void* address) noexcept {
  Dl_info place;
  return dladdr(address, &place) != 0 && names_libibverbs(place.dli_fname);
}

void* find_hidden(const char* name) noexcept {
  if (void* function = real_dlsym(RTLD_NEXT, name)) return function;
  void* verbs = open_libibverbs();
  if (void* function = verbs != nullptr ? real_dlsym(verbs, name) : nullptr) return function;
  std::fprintf(stderr, "uroce: neither libc nor libibverbs has %s: %s\n", name, dlerror());
  std::abort();
}

}  // namespace uroce::dropin
