#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace ragproof {

// A whole file, read-only. Its pages are the system's to load and drop, so they count against no limit. It stays
// readable after it is deleted, or another file is renamed over it.
class MappedFile {
 public:
  // `path` is UTF-8. Throws unless it is a plain file, and not empty.
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() { Close(); }

  const uint8_t* bytes() const { return static_cast<const uint8_t*>(start_); }
  size_t size() const { return size_; }

  // Throws if the file has been written to. Reading past a new end would kill the process, so each call starts here.
  void CheckUnchanged() const;
  // Takes the pages that have been read out of this process's resident memory.
  void DropPages() const;
  [[noreturn]] void Fail(const std::string& cause) const;

 private:
  void Open();
  void Close();

  const std::string path_;
  void* start_ = nullptr;
  size_t size_ = 0;
#if defined(_WIN32)
  void* file_ = nullptr;
#else
  int file_ = -1;
  int64_t modified_[2] = {};
#endif
};

}  // namespace ragproof
