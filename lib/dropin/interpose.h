// Standing in for functions of libc and libibverbs, and reaching the ones that we hide.
#pragma once

#include <atomic>

namespace uroce::dropin {

/// libc's dlsym(), which ours hides. RTLD_NEXT means the libraries after this one.
void* real_dlsym(void* handle, const char* name) noexcept;

bool is_in_libibverbs(const void* address) noexcept;

/// The next library's definition of `name`. Ends the program if there is none.
void* find_hidden(const char* name) noexcept;

/// Null until it has been looked up.
template <auto kStandIn>
inline constinit std::atomic<void*> hidden_function = nullptr;

/// The section uroce_stand_ins has one for each UROCE_STAND_IN.
struct StandIn {
  const char* name;
  std::atomic<void*>* hidden;
};

/// Looks up all of libc's hidden functions, once: as this library loads, or earlier if called. A
/// lookup takes the loader's lock. A signal handler, a child of vfork() and an allocator must not
/// wait for that lock, nor must our threads while a library's constructor waits for them.
void find_libc_functions() noexcept;

/// Needs no constructor to have run: other libraries' constructors call us first.
template <auto kStandIn>
auto hidden_by(const char* name) noexcept {
  std::atomic<void*>& known = hidden_function<kStandIn>;
  void* function = known.load(std::memory_order_relaxed);
  if (function == nullptr) known.store(function = find_hidden(name), std::memory_order_relaxed);
  return reinterpret_cast<decltype(kStandIn)>(function);
}

}  // namespace uroce::dropin

/// Starts the definition of the exported symbol `name`. Its C++ name differs, as the system's
/// headers turn many of these names into macros, inline functions or other symbols.
#define UROCE_STAND_IN(Result, name, ...)                                                      \
  extern "C" [[gnu::visibility("default")]] Result stand_in_##name(__VA_ARGS__) asm(#name);    \
  [[gnu::used,                                                                                 \
    gnu::section("uroce_stand_ins")]] static constinit uroce::dropin::StandIn entry_of_##name{ \
      #name, &uroce::dropin::hidden_function<stand_in_##name>};                                \
  Result stand_in_##name(__VA_ARGS__)

/// The function that our `name` hides.
#define UROCE_HIDDEN(name) uroce::dropin::hidden_by<stand_in_##name>(#name)
