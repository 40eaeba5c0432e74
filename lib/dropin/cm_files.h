// Which of the program's descriptors are openings of the CM device. The calls that stand behind
// one of libc's return as it does.
#pragma once

#include <sys/stat.h>

#include <memory>

#include "roce/base/bytes.h"

namespace uroce::dropin {

class CmFile;

bool is_cm_path(const char* path) noexcept;
int open_cm_file(int flags) noexcept;

/// Takes no lock.
bool is_cm_file(int fd) noexcept;

/// Null if `fd` is none, or was inherited through fork().
std::shared_ptr<CmFile> find_cm_file(int fd);

/// May block, and the thread may be cancelled there.
ssize_t write_cm_file(int fd, Bytes command);

int stat_cm_file(struct stat& result) noexcept;

/// `copy` is the result of duplicating `original`, and is returned. If that is a CM file, so is the
/// copy from now on; if this fails, the copy is closed and the result is -1.
int note_duplicate(int original, int copy) noexcept;

/// These descriptors are being closed. Takes no lock unless one of them is a CM file.
void forget_cm_files(unsigned first, unsigned last) noexcept;

}  // namespace uroce::dropin
