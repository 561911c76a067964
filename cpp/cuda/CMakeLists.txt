# Machine code for Turing to Hopper. The driver compiles the last for any newer card.
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90)
endif()
enable_language(CUDA)

add_library(ragproofcuda SHARED plugin.cu)
target_include_directories(ragproofcuda PRIVATE ${PROJECT_SOURCE_DIR}/cpp)
set_target_properties(ragproofcuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
list(JOIN host_flags , joined_flags)
# Without fused multiplies and adds, an element rounds as it does on the host.
target_compile_options(ragproofcuda PRIVATE -fmad=false --expt-relaxed-constexpr -Xcompiler=${joined_flags})
if("$ENV{RAGPROOF_WERROR}")
  target_compile_options(ragproofcuda PRIVATE -Werror=all-warnings)
endif()
# ONNX Runtime's provider brings a CUDA runtime of its own, which must not bind to this one.
target_link_options(ragproofcuda PRIVATE LINKER:--exclude-libs,ALL LINKER:--strip-all)

file(GLOB check_sources CONFIGURE_DEPENDS check/*.cc)
add_executable(cuda_check ${check_sources})
target_link_libraries(cuda_check PRIVATE core ragproofcuda)
set_target_properties(cuda_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
