if(CMAKE_CROSSCOMPILING)
  # The installed GoogleTest library is the host's, so its sources are compiled for the target.
  set(GTEST_SOURCE /usr/src/googletest/googletest CACHE PATH "GoogleTest's sources")
  add_library(gtest STATIC ${GTEST_SOURCE}/src/gtest-all.cc)
  target_include_directories(gtest SYSTEM PUBLIC ${GTEST_SOURCE}/include PRIVATE ${GTEST_SOURCE})
  target_compile_options(gtest PRIVATE -O0)
  add_library(GTest::gtest ALIAS gtest)
else()
  find_package(GTest CONFIG REQUIRED)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS *.cc ${PROJECT_SOURCE_DIR}/cpp/cuda/check/*_check*.cc)
add_executable(native_tests ${test_sources})
target_link_libraries(native_tests PRIVATE core GTest::gtest)
# GoogleTest's headers take longer to compile than the tests do, so they are compiled once.
set_target_properties(native_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(RAGPROOF_SANITIZE)
  # Optimising instrumented tests takes longer than running them unoptimised.
  target_compile_options(native_tests PRIVATE -O0)
elseif(NOT MSVC)
  target_compile_options(native_tests PRIVATE -O1)
endif()
