cmake_minimum_required(VERSION 4.4)
project(fanhub LANGUAGES CXX)

option(FANHUB_DEVELOP "Build the C++ tests and the benchmarks' programs; warnings are errors" OFF)
option(FANHUB_FUZZ "Build the fuzz targets, which need Clang" OFF)
option(CMAKE_UNITY_BUILD "Compile each part as one file, so that headers are read once" ON)
set(FANHUB_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "fanhub needs GCC 16 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}. "
    "Name another compiler in CXX.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# Setting this at all keeps pybind11 from adding link-time optimisation to every rebuild.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

if(APPLE)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("#include <charconv>
    int main(int, char** words) { double number; std::from_chars(*words, *words + 1, number); }"
    FANHUB_READS_REALS)
  if(NOT FANHUB_READS_REALS)
    message(FATAL_ERROR "fanhub needs the C++ library of macOS 26 or later, and its Xcode tools. "
      "If you have them, set MACOSX_DEPLOYMENT_TARGET=26.0.")
  endif()
endif()

include(cmake/Dependencies.cmake)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${FANHUB_DEVELOP}>:-Werror>)
if(FANHUB_SANITIZE)
  add_compile_options(-fsanitize=${FANHUB_SANITIZE} -g1 -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FANHUB_SANITIZE})
endif()

include(cmake/Parts.cmake)

# Every entry passes through these. GCC inlines less in a large file, so each is compiled alone.
set_source_files_properties(
  cpp/redis/parser.cpp cpp/redis/replies.cpp cpp/stream/pages.cpp cpp/record/decoder.cpp
  cpp/record/json_reader.cpp cpp/record/json_writer.cpp cpp/hub/distributor.cpp
  cpp/hub/batch_encoder.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_part(base LINKS Boost::headers)
add_part(os USES base LINKS Threads::Threads)
add_part(sync USES os)
add_part(record USES base LINKS nlohmann_json::nlohmann_json cctz)
add_part(position USES record)
add_part(table USES record)
add_part(hub USES position sync)
add_part(queue USES sync)
add_part(redis USES sync LINKS hiredis OpenSSL::SSL)
add_part(bus USES redis LINKS zookeeper)
add_part(stream USES redis record)
add_part(memory USES record)
add_part(archive USES position table)
add_part(history USES stream memory hub archive)
add_part(bookmark USES stream hub)
add_part(groups USES stream hub queue)
add_part(net USES sync LINKS OpenSSL::SSL)
add_part(protocol USES net hub)
add_part(server USES protocol LINKS ZLIB::ZLIB)
add_part(runtime USES server bookmark groups memory)

find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${bindings})
target_link_libraries(_core PRIVATE fanhub_runtime fanhub_history fanhub_bus)
target_compile_definitions(_core PRIVATE FANHUB_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT FANHUB_SANITIZE)
  # Python may have loaded an older libstdc++ than this compiler's, and manylinux allows only such.
  target_link_options(_core PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()
install(TARGETS _core DESTINATION fanhub)

if(FANHUB_DEVELOP)
  find_package(GTest REQUIRED)
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(fanhub_tests ${tests})
  target_include_directories(fanhub_tests PRIVATE tests/cpp)
  target_compile_options(fanhub_tests PRIVATE -O1)
  target_link_libraries(fanhub_tests PRIVATE fanhub_runtime fanhub_bus GTest::gtest_main)

  add_executable(load benchmarks/load.cpp)
  target_link_libraries(load PRIVATE OpenSSL::SSL)

  # Never built here: clang-tidy needs their compile commands.
  file(GLOB fuzzers CONFIGURE_DEPENDS tests/fuzz/*.cpp)
  add_library(fuzzers OBJECT EXCLUDE_FROM_ALL ${fuzzers})
  set_target_properties(fuzzers PROPERTIES UNITY_BUILD OFF)
  target_include_directories(fuzzers PRIVATE tests)
  target_link_libraries(fuzzers PRIVATE fanhub_server fanhub_table)
endif()

if(FANHUB_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
