#include "lib/base/boundary.h"

#include <uroce/device.h>

#include <system_error>

#include "lib/base/log.h"

namespace uroce::lib {
namespace {

thread_local LogLine last_error{};

}  // namespace

int note_error(int code, std::string_view message) noexcept {
  assign(last_error, message);
  return errno = code;
}

int report_error(int code, std::string_view message) noexcept {
  log_failed_call(message);
  return note_error(code, message);
}

int report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report_error(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return report_error(ENOMEM, "out of memory");
  } catch (const std::system_error& error) {
    return report_error(error.code().value(), error.what());
  } catch (const std::exception& error) {
    return report_error(EIO, error.what());
  }
}

}  // namespace uroce::lib

const char* uroce_last_error() { return uroce::lib::last_error.data(); }
