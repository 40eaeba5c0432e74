#include "test/support/check.h"

#include <CUnit/CUnit.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <span>
#include <vector>

namespace uroce::test {
namespace {

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::map<std::string, void (*)()>& bodies() {
  static std::map<std::string, void (*)()> all;
  return all;
}

thread_local std::vector<std::string> notes;

/// What TAP puts after the running test's name.
std::string directive;

// CUnit's fatal assertions would longjmp past destructors, so failures come here as exceptions.
void run_current_test() {
  try {
    bodies().at(CU_get_current_test()->pName)();
    CU_PASS("");
  } catch (const Skip& skipped) {
    directive = text(" # SKIP ", skipped.what());
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s: %s\n", CU_get_current_test()->pName, failure.what());
    CU_FAIL("see above");
  }
}

void report(CU_Test* test, CU_Suite* /*suite*/, CU_FailureRecord* failures) {
  static int number = 0;
  std::printf("%s %d %s%s\n", failures == nullptr ? "ok" : "not ok", ++number, test->pName,
              directive.c_str());
  directive.clear();
  std::fflush(stdout);
}

int run(std::span<char*> wanted) {
  if (CU_initialize_registry() != CUE_SUCCESS) return 2;
  CU_Suite* suite = CU_add_suite("uroce", nullptr, nullptr);
  for (const auto& entry : bodies()) {
    const std::string& name = entry.first;
    const auto named = [&name](const char* part) { return name.find(part) != std::string::npos; };
    if (wanted.empty() || std::ranges::any_of(wanted, named)) {
      CU_add_test(suite, name.c_str(), run_current_test);
    }
  }
  std::printf("1..%u\n", suite->uiNumberOfTests);
  CU_set_test_complete_handler(report);
  CU_run_all_tests();
  const bool passed = CU_get_number_of_tests_run() > 0 && CU_get_number_of_tests_failed() == 0;
  CU_cleanup_registry();
  return passed ? 0 : 1;
}

}  // namespace

bool add_test(const char* name, void (*body)()) noexcept {
  if (bodies().emplace(name, body).second) return true;
  std::fprintf(stderr, "two tests are named %s\n", name);
  std::abort();
}

void fail(const std::string& message, const char* file, int line) {
  std::string full = text(file, ":", line, ": ", message);
  for (const std::string& note : notes) full += text(" [", note, "]");
  throw Failure(full);
}

void skip(const std::string& reason) { throw Skip(reason); }

void Note::push(std::string note) { notes.push_back(std::move(note)); }

Note::~Note() { notes.pop_back(); }

}  // namespace uroce::test

int main(int argc, char** argv) { return uroce::test::run({argv + 1, argv + argc}); }
