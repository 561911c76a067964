cmake_minimum_required(VERSION 3.18)
project(ragproof CXX)

option(RAGPROOF_TESTS "Build the kernels' tests" OFF)
option(RAGPROOF_EMULATE "Build the x86 kernels on SIMDe's portable intrinsics, to test them on any CPU" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(MSVC)
  add_compile_options(/W3 /EHsc /utf-8)
  add_compile_definitions(NOMINMAX)
else()
  # A multiply and add that the compiler fused by itself would round differently from Pillow.
  add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno)
  if("$ENV{RAGPROOF_WERROR}")
    add_compile_options(-Werror)
  endif()
endif()

foreach(package usearch node-addon-api)
  execute_process(
    COMMAND node scripts/locate.js ${package}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    OUTPUT_VARIABLE ${package}_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
endforeach()

find_package(Threads REQUIRED)
file(GLOB core_sources CONFIGURE_DEPENDS cpp/base/*.cc cpp/kernels/*.cc cpp/index/*.cc)
add_library(core STATIC ${core_sources} cpp/simd/dispatch.cc)
target_include_directories(core PUBLIC cpp)
target_include_directories(core SYSTEM PRIVATE "${usearch_DIR}/include")
target_link_libraries(core PUBLIC Threads::Threads)

# One copy of the inner loops. Only this file gets the instruction set's flags, and dispatch.cc picks at run time.
function(add_isa name definitions flags msvc_flags)
  add_library(isa_${name} OBJECT cpp/simd/isa.cc)
  target_include_directories(isa_${name} PRIVATE cpp)
  target_compile_definitions(isa_${name} PRIVATE RAGPROOF_ISA="${name}" RAGPROOF_TABLE=${name}_isa ${definitions})
  if(RAGPROOF_EMULATE)
    target_compile_definitions(isa_${name} PRIVATE RAGPROOF_EMULATE)
    target_compile_options(isa_${name} PRIVATE -O1 -Wno-psabi)
  elseif(MSVC)
    target_compile_options(isa_${name} PRIVATE ${msvc_flags})
  else()
    target_compile_options(isa_${name} PRIVATE ${flags})
  endif()
  target_sources(core PRIVATE $<TARGET_OBJECTS:isa_${name}>)
endfunction()

add_isa(portable RAGPROOF_PORTABLE "" "")
if(RAGPROOF_EMULATE OR CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2 -mavx2 -mfma)
  set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC 12's own AVX-512 headers raise these two (its bug 105593).
    list(APPEND avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  # Compilers before GCC 11 lack AVX-VNNI. Its slot then holds plain AVX2.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mavxvnni HAS_AVXVNNI)
  add_isa(avx2 "" "${avx2}" /arch:AVX2)
  if(HAS_AVXVNNI OR MSVC OR RAGPROOF_EMULATE)
    add_isa(avxvnni RAGPROOF_VNNI "${avx2};-mavxvnni" /arch:AVX2)
  else()
    add_isa(avxvnni "" "${avx2}" "")
  endif()
  add_isa(avx512 RAGPROOF_WIDE "${avx512}" /arch:AVX512)
  add_isa(avx512vnni "RAGPROOF_WIDE;RAGPROOF_VNNI" "${avx512};-mavx512vnni" /arch:AVX512)
  target_compile_definitions(core PRIVATE $<IF:$<BOOL:${RAGPROOF_EMULATE}>,RAGPROOF_EMULATE,RAGPROOF_X86>)
endif()

if(CMAKE_JS_VERSION)
  file(GLOB addon_sources CONFIGURE_DEPENDS binding/*.cc cpp/runtime/*.cc)
  add_library(ragproof SHARED ${addon_sources} ${CMAKE_JS_SRC})
  set_target_properties(ragproof PROPERTIES PREFIX "" SUFFIX ".node")
  target_include_directories(ragproof SYSTEM PRIVATE ${CMAKE_JS_INC} "${node-addon-api_DIR}" cpp/third_party/onnxruntime)
  target_compile_definitions(ragproof PRIVATE NAPI_VERSION=8 NODE_ADDON_API_CPP_EXCEPTIONS
                             NODE_ADDON_API_CPP_EXCEPTIONS_ALL NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_link_libraries(ragproof PRIVATE core ${CMAKE_JS_LIB} ${CMAKE_DL_LIBS})
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    # The pool's threads outlive a worker thread that loaded the addon, so its code must stay mapped.
    target_link_options(ragproof PRIVATE -Wl,-z,nodelete)
  endif()
  if(MSVC AND CMAKE_JS_NODELIB_DEF AND CMAKE_JS_NODELIB_TARGET)
    execute_process(COMMAND ${CMAKE_AR} /def:${CMAKE_JS_NODELIB_DEF} /out:${CMAKE_JS_NODELIB_TARGET}
                            ${CMAKE_STATIC_LINKER_FLAGS})
  endif()
endif()

if(RAGPROOF_TESTS)
  add_subdirectory(test/native)
endif()
