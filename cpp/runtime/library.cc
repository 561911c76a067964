#include "runtime/library.h"

#include <filesystem>
#include <stdexcept>

#if defined(_WIN32)
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace ragproof {

#if defined(_WIN32)
void* OpenLibrary(const std::string& library) {
  const HMODULE module = LoadLibraryW(std::filesystem::u8path(library).c_str());
  if (!module) throw std::runtime_error("error " + std::to_string(GetLastError()) + " on loading " + library);
  return module;
}

void* FindFunction(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}
#else
void* OpenLibrary(const std::string& library) {
  void* module = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!module) throw std::runtime_error(dlerror());
  return module;
}

void* FindFunction(void* library, const char* name) { return dlsym(library, name); }
#endif

}  // namespace ragproof
