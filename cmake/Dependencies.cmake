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

set(missing "")
if(NOT Boost_FOUND)
  # The default Boost of Debian 12 is too old.
  set(boost_package libboost-dev)
  if(EXISTS /etc/os-release)
    file(STRINGS /etc/os-release bookworm REGEX "^VERSION_CODENAME=bookworm")
    if(bookworm)
      set(boost_package libboost1.81-dev)
    endif()
  endif()
  string(APPEND missing " ${boost_package}")
endif()
if(NOT nlohmann_json_FOUND)
  string(APPEND missing " nlohmann-json3-dev")
endif()
if(NOT HIREDIS_INCLUDE_DIR OR NOT HIREDIS_LIBRARY)
  string(APPEND missing " libhiredis-dev")
endif()
if(NOT ZOOKEEPER_INCLUDE_DIR OR NOT ZOOKEEPER_LIBRARY)
  string(APPEND missing " libzookeeper-mt-dev")
endif()
if(NOT CCTZ_INCLUDE_DIR OR NOT CCTZ_LIBRARY)
  string(APPEND missing " libcctz-dev")
endif()
if(NOT OpenSSL_FOUND)
  string(APPEND missing " libssl-dev")
endif()
if(NOT ZLIB_FOUND)
  string(APPEND missing " zlib1g-dev")
endif()
if(missing)
  message(FATAL_ERROR
    "fanhub needs Boost 1.81 or later, nlohmann/json, hiredis, ZooKeeper's C client, CCTZ, "
    "OpenSSL and zlib. "
    "On Debian or Ubuntu, install what is missing with:\n"
    "  sudo apt-get install${missing}\n")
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
