// What ThreadSanitizer must be told in a program that was built with it, when this code was not.
//
// It sees our calls of memcpy(), free() and the like, but not the atomic operations that order
// them. So it must ignore what the device does, as it would a real device's DMA.
#pragma once

// NOLINTBEGIN(readability-identifier-naming,*-reserved-identifier,cert-dcl*): its runtime's names.
extern "C" {
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
[[gnu::weak]] void AnnotateHappensBefore(const char* file, int line, const volatile void* token);
[[gnu::weak]] void AnnotateHappensAfter(const char* file, int line, const volatile void* token);
}
// NOLINTEND(readability-identifier-naming,*-reserved-identifier,cert-dcl*)

#if defined(__SANITIZE_THREAD__)
#define UROCE_IS_INSTRUMENTED true
#elif defined(__has_feature)
#define UROCE_IS_INSTRUMENTED __has_feature(thread_sanitizer)
#else
#define UROCE_IS_INSTRUMENTED false
#endif

namespace uroce::lib::race_checker {

/// In a build with ThreadSanitizer it sees all, and is told nothing.
inline bool is_present() { return !UROCE_IS_INSTRUMENTED && AnnotateIgnoreWritesBegin != nullptr; }

/// Until the matching resume(), it ignores this thread's reads and writes.
inline void pause() {
  if (is_present()) [[unlikely]]
    AnnotateIgnoreWritesBegin("", 0);
}
inline void resume() {
  if (is_present()) [[unlikely]]
    AnnotateIgnoreWritesEnd("", 0);
}

struct Paused {
  Paused() { pause(); }
  Paused(const Paused&) = delete;
  Paused& operator=(const Paused&) = delete;
  ~Paused() { resume(); }
};

}  // namespace uroce::lib::race_checker
