// Defines an exported verb whose first argument says whose it is.
#pragma once

#include "lib/dropin/interpose.h"
#include "lib/dropin/listing.h"

namespace uroce::dropin {

template <class First, class... Rest>
bool first_is_ours(First first, Rest... /*rest*/) {
  return is_ours(first);
}

}  // namespace uroce::dropin

#define UROCE_LIST(...) __VA_ARGS__

/// Calls the function that our `name` hides. `arguments` are in parentheses.
#define UROCE_PASS_ON(name, arguments) UROCE_HIDDEN(name)(UROCE_LIST arguments)

/// Returns the expression `ours`, or hands a real device's object to the system's library.
/// `parameters` and `arguments` are in parentheses.
#define UROCE_VERB(Result, name, parameters, arguments, ours) \
  UROCE_STAND_IN(Result, name, UROCE_LIST parameters) {       \
    if (uroce::dropin::first_is_ours arguments) return ours;  \
    return UROCE_PASS_ON(name, arguments);                    \
  }
