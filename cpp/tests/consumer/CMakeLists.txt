# A project that builds gramfit as a part of itself, and has its own uses for Eigen.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

cmake_path(SET checkout NORMALIZE "${PROJECT_SOURCE_DIR}/../../..")
if(WAY STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(gramfit SOURCE_DIR "${checkout}")
  FetchContent_MakeAvailable(gramfit)
else()
  add_subdirectory("${checkout}" gramfit)
endif()

find_package(Armadillo REQUIRED)
find_package(doctest CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)

add_executable(consumer consumer.cpp ../main.cpp)
target_include_directories(consumer SYSTEM PRIVATE ${ARMADILLO_INCLUDE_DIRS})
target_link_libraries(consumer PRIVATE gramfit::gramfit doctest::doctest Eigen3::Eigen
                      ${ARMADILLO_LIBRARIES})
