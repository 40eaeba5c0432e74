// The words of a line. Functions here throw Error.
#pragma once

#include <functional>

#include "app/testpmd/base/record.h"

namespace uroce::testpmd::prompt {

using app::suggestion;

/// Double quotes keep blanks in a word, and a word that starts with # begins a comment.
Words split_words(std::string_view line);

/// Replaces each $NAME and ${NAME}, and $$ by a dollar. The result is one word, whatever it holds.
std::string expand(std::string_view word,
                   const std::function<std::string(const std::string&)>& look_up);

/// A variable's or an object's name, in lower case.
std::string checked_name(std::string_view word);

}  // namespace uroce::testpmd::prompt
