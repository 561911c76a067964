#pragma once

#include <string>

namespace ragproof {

// Loads a shared library, for good. Throws the system's reason if it cannot.
void* OpenLibrary(const std::string& library);

// Null if the library has no such function.
void* FindFunction(void* library, const char* name);

}  // namespace ragproof
