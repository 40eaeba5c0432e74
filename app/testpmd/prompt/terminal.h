#pragma once

#include <histedit.h>

#include "app/testpmd/prompt/session.h"

namespace uroce::testpmd::prompt {

/// Line editing, history and completion on standard input. The devices move while it waits.
class Terminal {
 public:
  explicit Terminal(Session& session);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() = default;

  /// Nothing at Ctrl-D, and an empty line at Ctrl-C.
  std::optional<std::string> read_line();

 private:
  static Terminal& of(EditLine* editor);
  int read_character(wchar_t& character);
  unsigned char complete();

  Session& session_;
  Handle<History, history_end> history_;
  Handle<EditLine, el_end> editor_;
  bool interrupted_ = false;
};

}  // namespace uroce::testpmd::prompt
