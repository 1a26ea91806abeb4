# Finds the system libraries, or stops with the command that installs what is missing.

find_package(Threads REQUIRED)
# Only the headers are used, and Debian ships Boost's CMake files with them.
find_package(Boost 1.81 CONFIG QUIET)
find_package(nlohmann_json 3.9 CONFIG QUIET)
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h)
find_library(HIREDIS_LIBRARY hiredis)
find_path(ZOOKEEPER_INCLUDE_DIR zookeeper/zookeeper.h)
find_library(ZOOKEEPER_LIBRARY zookeeper_mt)
find_path(CCTZ_INCLUDE_DIR cctz/time_zone.h)
find_library(CCTZ_LIBRARY cctz)
find_package(OpenSSL QUIET)
find_package(ZLIB QUIET)

# The default Boost of Debian 12 is too old.
set(debian_boost libboost-dev)
cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
if(release STREQUAL bookworm)
  set(debian_boost libboost1.81-dev)
endif()

# require(DEBIAN HOMEBREW VARIABLES...) notes the package as missing unless each variable is true.
function(require debian homebrew)
  foreach(found IN LISTS ARGN)
    if(NOT ${found})
      set(missing_debian "${missing_debian} ${debian}" PARENT_SCOPE)
      set(missing_homebrew "${missing_homebrew} ${homebrew}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

require(${debian_boost} boost Boost_FOUND)
require(nlohmann-json3-dev nlohmann-json nlohmann_json_FOUND)
require(libhiredis-dev hiredis HIREDIS_INCLUDE_DIR HIREDIS_LIBRARY)
require(libzookeeper-mt-dev zookeeper ZOOKEEPER_INCLUDE_DIR ZOOKEEPER_LIBRARY)
require(libcctz-dev cctz CCTZ_INCLUDE_DIR CCTZ_LIBRARY)
require(libssl-dev openssl@3 OpenSSL_FOUND)
require(zlib1g-dev zlib ZLIB_FOUND)
if(missing_debian)
  message(FATAL_ERROR
    "fanhub needs Boost 1.81 or later, nlohmann/json, hiredis, ZooKeeper's C client, CCTZ, "
    "OpenSSL and zlib. Install what is missing, on Debian or Ubuntu or on macOS, with:\n"
    "  sudo apt-get install${missing_debian}\n"
    "  brew install${missing_homebrew}\n")
endif()

add_library(hiredis UNKNOWN IMPORTED)
set_target_properties(hiredis PROPERTIES
  IMPORTED_LOCATION "${HIREDIS_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${HIREDIS_INCLUDE_DIR}")

add_library(cctz UNKNOWN IMPORTED)
set_target_properties(cctz PROPERTIES
  IMPORTED_LOCATION "${CCTZ_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${CCTZ_INCLUDE_DIR}")

add_library(zookeeper UNKNOWN IMPORTED)
set_target_properties(zookeeper PROPERTIES
  IMPORTED_LOCATION "${ZOOKEEPER_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${ZOOKEEPER_INCLUDE_DIR}"
  INTERFACE_COMPILE_DEFINITIONS THREADED)
