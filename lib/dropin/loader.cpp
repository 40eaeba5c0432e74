// A program loads whichever libibverbs it would have loaded. Preloading redirects the verbs that it
// links to, and the wrappers here redirect those that it looks up through a handle.
//
// dlsym() takes RTLD_NEXT and RTLD_DEFAULT relative to its return address, and dlopen() its search
// path, so the wrappers must jump to them and not call them. meson.build therefore always optimises
// this file. It also keeps sanitizers out, as their runtimes call dlsym() before they are ready for
// instrumented code.
#include <dlfcn.h>
#include <gnu/libc-version.h>

#include "lib/dropin/deep_binding.h"
#include "lib/dropin/dynamic_section.h"
#include "lib/dropin/interpose.h"

namespace uroce::dropin {
namespace {

bool is_verb(const char* name) {
  return after_prefix(name, "ibv_") != nullptr || after_prefix(name, "_ibv_") != nullptr;
}

/// dlsym() cannot be asked for itself, so this reads libc's symbol table.
template <class Function>
Function* from_libc(const char* name) {
  static constinit void* known = nullptr;
  void* function = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = DynamicSection(gnu_get_libc_version).find(name);
    __atomic_store_n(&known, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Function*>(function);
}

auto* libc_dlsym() { return from_libc<void*(void*, const char*)>("dlsym"); }
auto* libc_dlvsym() { return from_libc<void*(void*, const char*, const char*)>("dlvsym"); }

bool is_library(void* handle) { return handle != RTLD_NEXT && handle != RTLD_DEFAULT; }

/// Our version of a verb that a lookup has found in libibverbs. A tracer or a mock that defines
/// the same name keeps its own.
void* redirected(void* found, const char* name) {
  if (found == nullptr || !is_in_libibverbs(found)) return found;
  void* ours = DynamicSection(redirected).find(name);
  return ours != nullptr ? ours : found;
}

/// UCX and Open MPI look these up to patch their code. They must patch libc's, which free() calls.
bool is_our_mapping_function(const char* name) {
  const bool maps = is_same(name, "mmap") || is_same(name, "munmap") || is_same(name, "mremap");
  return maps && libc_dlsym()(RTLD_DEFAULT, name) == DynamicSection(redirected).find(name);
}

void* after_ours(const char* name) {
  // The volatile prevents a jump, after which RTLD_NEXT would be relative to our caller.
  void* volatile found = libc_dlsym()(RTLD_NEXT, name);
  return found;
}

}  // namespace

void* real_dlsym(void* handle, const char* name) noexcept { return libc_dlsym()(handle, name); }

}  // namespace uroce::dropin

using namespace uroce::dropin;

UROCE_STAND_IN(void*, dlopen, const char* path, int flags) {
  if ((flags & RTLD_DEEPBIND) != 0) note_deep_load();
  return UROCE_HIDDEN(dlopen)(path, flags);
}

UROCE_STAND_IN(void*, dlsym, void* handle, const char* name) {
  if (handle == RTLD_DEFAULT && is_our_mapping_function(name)) return after_ours(name);
  if (is_library(handle)) rebind_if_deep(handle);
  if (!is_library(handle) || !is_verb(name)) return libc_dlsym()(handle, name);
  return redirected(libc_dlsym()(handle, name), name);
}

UROCE_STAND_IN(void*, dlvsym, void* handle, const char* name, const char* version) {
  if (is_library(handle)) rebind_if_deep(handle);
  if (!is_library(handle) || !is_verb(name)) return libc_dlvsym()(handle, name, version);
  return redirected(libc_dlvsym()(handle, name, version), name);
}
