cmake_minimum_required(VERSION 3.21)
project(gramfit VERSION 0.1.0 LANGUAGES CXX)

option(GRAMFIT_PYTHON "Build the Python extension" ${SKBUILD})
option(GRAMFIT_TESTS "Build the C++ tests" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

add_subdirectory(cpp/src)
if(GRAMFIT_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
if(GRAMFIT_TESTS)
  enable_testing()
  add_subdirectory(cpp/tests)
endif()
