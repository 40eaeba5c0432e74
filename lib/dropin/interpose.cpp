#include "lib/dropin/interpose.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

// NOLINTBEGIN(*-avoid-c-arrays)
extern "C" {
// The linker defines these.
[[gnu::visibility("hidden")]] extern uroce::dropin::StandIn __start_uroce_stand_ins[];
[[gnu::visibility("hidden")]] extern uroce::dropin::StandIn __stop_uroce_stand_ins[];
}
// NOLINTEND(*-avoid-c-arrays)

namespace uroce::dropin {
namespace {

/// Python's wheels add a hash to the name of a library that they bundle.
bool names_library(const char* path, std::string_view library) {
  const char* slash = std::strrchr(path, '/');
  return std::string_view(slash != nullptr ? slash + 1 : path).starts_with(library);
}

/// The copy that the program has loaded, which RTLD_NEXT misses if dlopen() loaded it privately,
/// or else the system's. It then stays loaded.
void* open_library(const char* soname) {
  const auto look = [](dl_phdr_info* library, size_t /*size*/, void* wanted) {
    const char*& path = *static_cast<const char**>(wanted);
    if (!names_library(library->dlpi_name, {path, std::strcspn(path, ".")})) return 0;
    path = library->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(look, static_cast<void*>(&soname));
  return dlopen(soname, RTLD_LAZY);
}

}  // namespace

bool is_in_libibverbs(const void* address) noexcept {
  Dl_info place;
  return dladdr(address, &place) != 0 && names_library(place.dli_fname, "libibverbs");
}

[[gnu::constructor]] void find_libc_functions() noexcept {
  static constinit std::atomic<bool> is_done = false;
  if (is_done) return;
  for (const StandIn& each : std::span(+__start_uroce_stand_ins, +__stop_uroce_stand_ins)) {
    const std::string_view name = each.name;
    if (name.starts_with("ibv_") || name.starts_with("rdma_")) continue;
    if (void* function = real_dlsym(RTLD_NEXT, each.name)) *each.hidden = function;
  }
  // The program must not see the error of a function that its libc lacks.
  dlerror();
  is_done = true;
}

void* find_hidden(const char* name) noexcept {
  if (void* function = real_dlsym(RTLD_NEXT, name)) return function;
  for (const char* soname : {"libibverbs.so.1", "librdmacm.so.1"}) {
    void* library = open_library(soname);
    if (void* function = library != nullptr ? real_dlsym(library, name) : nullptr) return function;
  }
  std::fprintf(stderr, "uroce: neither libc nor rdma-core has %s: %s\n", name, dlerror());
  std::abort();
}

}  // namespace uroce::dropin
