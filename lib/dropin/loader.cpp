// A program loads whichever libibverbs it would have loaded. Preloading redirects the verbs that it
// links to, and the wrappers here redirect those that it looks up through a handle.
//
// dlsym() takes RTLD_NEXT and RTLD_DEFAULT relative to its return address, so the wrappers must
// jump to it and not call it. meson.build therefore always optimises this file. It also keeps
// sanitizers out, as their runtimes call dlsym() before they are ready for instrumented code.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>

#include <cstdint>

#include "lib/dropin/interpose.h"

namespace uroce::dropin {
namespace {

// A sanitizer's strcmp() cannot run yet either.
const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

bool is_same(const char* text, const char* other) {
  const char* rest = after_prefix(text, other);
  return rest != nullptr && *rest == '\0';
}

bool is_verb(const char* name) {
  return after_prefix(name, "ibv_") != nullptr || after_prefix(name, "_ibv_") != nullptr;
}

/// The dynamic symbols of a loaded library.
class SymbolTable {
 public:
  template <class Function>
  explicit SymbolTable(Function* inside) {
    Dl_info unused;
    dladdr1(reinterpret_cast<void*>(inside), &unused, reinterpret_cast<void**>(&library_),
            RTLD_DL_LINKMAP);
  }

  /// Null unless the library itself defines `name`.
  void* find(const char* name) const {
    const auto* header = table<uint32_t>(DT_GNU_HASH);
    const uint32_t bucket_count = header[0];
    const uint32_t first_hashed = header[1];
    const uint32_t* buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t* chains = buckets + bucket_count;
    for (uint32_t index = buckets[gnu_hash(name) % bucket_count]; index != 0; ++index) {
      const ElfW(Sym)& symbol = table<ElfW(Sym)>(DT_SYMTAB)[index];
      if (is_same(table<char>(DT_STRTAB) + symbol.st_name, name)) return at(symbol.st_value);
      if ((chains[index - first_hashed] & 1) != 0) break;
    }
    return nullptr;
  }

 private:
  static uint32_t gnu_hash(const char* name) {
    uint32_t hash = 5381;
    for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<uint8_t>(*name);
    return hash;
  }

  [[nodiscard]] void* at(ElfW(Addr) offset) const {
    return reinterpret_cast<void*>(library_->l_addr + offset);  // NOLINT(*-no-int-to-ptr)
  }

  /// The loader has turned the dynamic section's offsets into addresses.
  template <class Entry>
  [[nodiscard]] const Entry* table(ElfW(Sxword) tag) const {
    const ElfW(Dyn)* entry = library_->l_ld;
    while (entry->d_tag != tag) ++entry;
    return static_cast<const Entry*>(at(entry->d_un.d_ptr - library_->l_addr));
  }

  link_map* library_ = nullptr;
};

/// dlsym() cannot be asked for itself, so this reads libc's symbol table.
template <class Function>
Function* from_libc(const char* name) {
  static constinit void* known = nullptr;
  void* function = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = SymbolTable(gnu_get_libc_version).find(name);
    __atomic_store_n(&known, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Function*>(function);
}

auto* libc_dlsym() { return from_libc<void*(void*, const char*)>("dlsym"); }
auto* libc_dlvsym() { return from_libc<void*(void*, const char*, const char*)>("dlvsym"); }

bool is_looked_up_in_a_library(void* handle, const char* name) {
  return handle != RTLD_NEXT && handle != RTLD_DEFAULT && is_verb(name);
}

/// Our version of a verb that a lookup has found in libibverbs. A tracer or a mock that defines
/// the same name keeps its own.
void* redirected(void* found, const char* name) {
  if (found == nullptr || !is_in_libibverbs(found)) return found;
  void* ours = SymbolTable(redirected).find(name);
  return ours != nullptr ? ours : found;
}

/// UCX and Open MPI look these up to patch their code. They must patch libc's, which free() calls.
bool is_our_mapping_function(const char* name) {
  const bool maps = is_same(name, "mmap") || is_same(name, "munmap") || is_same(name, "mremap");
  return maps && libc_dlsym()(RTLD_DEFAULT, name) == SymbolTable(redirected).find(name);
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

UROCE_STAND_IN(void*, dlsym, void* handle, const char* name) {
  if (handle == RTLD_DEFAULT && is_our_mapping_function(name)) return after_ours(name);
  if (!is_looked_up_in_a_library(handle, name)) return libc_dlsym()(handle, name);
  return redirected(libc_dlsym()(handle, name), name);
}

UROCE_STAND_IN(void*, dlvsym, void* handle, const char* name, const char* version) {
  if (!is_looked_up_in_a_library(handle, name)) return libc_dlvsym()(handle, name, version);
  return redirected(libc_dlvsym()(handle, name, version), name);
}
