// A way out of a signal handler. The compiler's own jump saves three words inline, where the C
// library's costs about as much as an empty poll. ThreadSanitizer must see the library's.
#pragma once

#include <array>
#include <csetjmp>

#if defined(__SANITIZE_THREAD__)
#define UROCE_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UROCE_THREAD_SANITIZER
#endif
#endif

namespace uroce {

// Neither saves the signal mask, which would be a system call.
#if defined(__x86_64__) && !defined(UROCE_THREAD_SANITIZER)
using JumpBuffer = std::array<void*, 5>;
#define UROCE_MARK(buffer) __builtin_setjmp((buffer).data())
#define UROCE_JUMP(buffer) __builtin_longjmp((buffer).data(), 1)
#else
using JumpBuffer = sigjmp_buf;
#define UROCE_MARK(buffer) sigsetjmp(buffer, 0)
#define UROCE_JUMP(buffer) siglongjmp(buffer, 1)
#endif

}  // namespace uroce
