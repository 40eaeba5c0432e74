#include "app/testpmd/prompt/terminal.h"

#include <histedit.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "app/testpmd/base/console.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr int kHistoryLines = 1000;

char* prompt_text(EditLine* /*editor*/) {
  static std::string shown = "uroce> ";
  return shown.data();
}

std::string common_start(const Words& words) {
  std::string start = words.front();
  for (const std::string& word : words) {
    start.erase(std::ranges::mismatch(start, word).in1, start.end());
  }
  return start;
}

class Terminal {
 public:
  explicit Terminal(Session& session) : session_(session), history_(history_init()) {
    std::setlocale(LC_CTYPE, "");
    editor_.reset(el_init(std::string(kProgram).c_str(), stdin, stdout, stderr));
    if (!history_ || !editor_) refuse(ENOMEM, "cannot start the line editor");
    HistEvent event{};
    history(history_.get(), &event, H_SETSIZE, kHistoryLines);
    history(history_.get(), &event, H_SETUNIQUE, 1);

    const el_rfunc_t read = [](EditLine* editor, wchar_t* into) {
      return of(editor).read_character(*into);
    };
    const auto tab = [](EditLine* editor, int) { return of(editor).complete(); };
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_PROMPT, prompt_text);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_GETCFN, read);
    el_set(editor, EL_ADDFN, "complete", "Complete the word", +tab);
    el_set(editor, EL_BIND, "^I", "complete", nullptr);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
    el_source(editor, nullptr);
  }

  /// Nothing at Ctrl-D, and an empty line at Ctrl-C.
  std::optional<std::string> read_line() {
    int count = 0;
    interrupted_ = false;
    el_resize(editor_.get());
    // libedit would print the prompt first, and the terminal would echo keys typed at once.
    el_set(editor_.get(), EL_PREP_TERM, 1);
    const char* typed = el_gets(editor_.get(), &count);
    if (typed == nullptr || interrupted_) {
      print("\n");
      el_reset(editor_.get());
      return interrupted_ ? std::optional<std::string>("") : std::nullopt;
    }
    std::string line = typed;
    line.erase(line.find_last_not_of(" \t\r\n") + 1);
    HistEvent event{};
    if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
    return line;
  }

 private:
  static Terminal& of(EditLine* editor) {
    void* terminal = nullptr;
    el_get(editor, EL_CLIENTDATA, &terminal);
    return *static_cast<Terminal*>(terminal);
  }

  int read_character(wchar_t& character) {
    constexpr auto kUnfinished = static_cast<size_t>(-2);
    constexpr auto kInvalid = static_cast<size_t>(-1);
    for (std::mbstate_t state{};;) {
      interrupted_ = interrupted_ || !session_.wait_for_input(STDIN_FILENO);
      char byte = 0;
      if (interrupted_ || read(STDIN_FILENO, &byte, 1) != 1) return 0;
      const size_t used = std::mbrtowc(&character, &byte, 1, &state);
      if (used == kInvalid) state = {};
      if (used != kInvalid && used != kUnfinished) return 1;
    }
  }

  unsigned char complete() {
    const LineInfo* line = el_line(editor_.get());
    const std::string_view typed(line->buffer, line->cursor);
    const size_t start = typed.find_last_of(" \t") + 1;
    const std::string begun(typed.substr(start));
    Words candidates;
    try {
      candidates = session_.complete(split_words(typed.substr(0, start)), begun);
    } catch (const Error&) {
      return CC_ERROR;
    }
    std::erase_if(candidates,
                  [&](const auto& word) { return !keyword(word).starts_with(keyword(begun)); });
    if (candidates.empty()) return CC_ERROR;
    std::string rest = common_start(candidates).erase(0, begun.size());
    // A file's name may have blanks.
    if (candidates.size() > 1) rest = rest.substr(0, rest.find(' '));
    if (rest.find(' ') != std::string::npos) rest = text("\"", rest, "\"");
    if (candidates.size() == 1 && !candidates.front().ends_with('/')) rest += ' ';
    if (!rest.empty()) {
      el_insertstr(editor_.get(), rest.c_str());
      return CC_REFRESH;
    }
    std::ranges::sort(candidates);
    print(text("\n", app::printable(join(candidates, "  ")), "\n"));
    return CC_REDISPLAY;
  }

  Session& session_;
  Handle<History, history_end> history_;
  Handle<EditLine, el_end> editor_;
  bool interrupted_ = false;
};

}  // namespace

void read_typed_lines(Session& session) {
  Terminal terminal(session);
  note("Type 'help' for the commands. Tab completes a word.");
  for (std::optional<std::string> line;
       !session.quitting && !told_to_end() && (line = terminal.read_line());) {
    try {
      session.run_line(*line, {});
    } catch (const Error& error) {
      session.report(error);
    }
  }
  session.traffic_unjudged = false;
}

}  // namespace uroce::testpmd::prompt
