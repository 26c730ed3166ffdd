cmake_minimum_required(VERSION 3.21...4.0)

# The Python package takes its version from this line too.
project(gramfit VERSION 0.2.0 LANGUAGES CXX)

option(GRAMFIT_PYTHON "Build the Python extension" OFF)
option(GRAMFIT_TESTS "Build the C++ tests" OFF)
option(GRAMFIT_PRECOMPILE "Precompile the standard headers, for a faster first build" OFF)
option(GRAMFIT_INSTALL "Install the library, its headers and its CMake package" ON)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  message(FATAL_ERROR "gramfit's kernels use vector extensions that ${CMAKE_CXX_COMPILER_ID} lacks. "
                      "Build with GCC or Clang; with Visual Studio, give CMake `-T ClangCL`.")
endif()
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "gramfit needs a 64-bit target.")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Merged sources would mix the instruction sets, and each file's private names.
set(CMAKE_UNITY_BUILD OFF)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/options.cmake)

add_subdirectory(cpp/src)
if(GRAMFIT_INSTALL)
  include(cmake/install.cmake)
endif()
if(GRAMFIT_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
if(GRAMFIT_TESTS)
  enable_testing()
  add_subdirectory(cpp/tests)
endif()
