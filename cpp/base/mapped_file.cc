#include "base/mapped_file.h"

#include <stdexcept>
#include <system_error>

#if defined(_WIN32)
#include <windows.h>

#include <filesystem>
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#endif

namespace ragproof {
namespace {

constexpr char kNoContent[] = "expected a plain file that is not empty.";

std::string CannotMap(int code) { return "cannot map this file (" + std::system_category().message(code) + ")."; }

}  // namespace

MappedFile::MappedFile(const std::string& path) : path_(path) {
  try {
    Open();
  } catch (...) {
    Close();
    throw;
  }
}

void MappedFile::Fail(const std::string& cause) const { throw std::runtime_error(path_ + ": " + cause); }

#if defined(_WIN32)

void MappedFile::Open() {
  const HANDLE file = CreateFileW(std::filesystem::u8path(path_).c_str(), GENERIC_READ,
                                  FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) Fail(CannotMap(static_cast<int>(GetLastError())));
  file_ = file;
  LARGE_INTEGER size;
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileSizeEx(file, &size) || size.QuadPart == 0) Fail(kNoContent);
  size_ = static_cast<size_t>(size.QuadPart);
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping) start_ = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
  const int code = static_cast<int>(GetLastError());
  if (mapping) CloseHandle(mapping);
  if (!start_) Fail(CannotMap(code));
}

void MappedFile::Close() {
  if (start_) UnmapViewOfFile(start_);
  if (file_) CloseHandle(file_);
}

// The file is not shared for writing, so it cannot change.
void MappedFile::CheckUnchanged() const {}

// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::DropPages() const { VirtualUnlock(start_, size_); }

#else

namespace {

timespec ModifiedAt(const struct stat& status) {
#if defined(__APPLE__)
  return status.st_mtimespec;
#else
  return status.st_mtim;
#endif
}

}  // namespace

void MappedFile::Open() {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  file_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status;
  if (file_ < 0 || fstat(file_, &status) != 0) Fail(CannotMap(errno));
  if (!S_ISREG(status.st_mode) || status.st_size == 0) Fail(kNoContent);
  size_ = static_cast<size_t>(status.st_size);
  modified_[0] = ModifiedAt(status).tv_sec;
  modified_[1] = ModifiedAt(status).tv_nsec;
  void* start = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_, 0);
  if (start == MAP_FAILED) Fail(CannotMap(errno));
  start_ = start;
}

void MappedFile::Close() {
  if (start_) munmap(start_, size_);
  if (file_ >= 0) close(file_);
}

void MappedFile::CheckUnchanged() const {
  struct stat status;
  if (fstat(file_, &status) != 0 || static_cast<size_t>(status.st_size) != size_ ||
      ModifiedAt(status).tv_sec != modified_[0] || ModifiedAt(status).tv_nsec != modified_[1]) {
    Fail("this file was written to while it was in use. Open the index again.");
  }
}

void MappedFile::DropPages() const { madvise(start_, size_, MADV_DONTNEED); }

#endif

}  // namespace ragproof
