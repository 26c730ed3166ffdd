cmake_minimum_required(VERSION 3.21)
project(example LANGUAGES CXX)

find_package(gramfit CONFIG REQUIRED)

add_executable(example example.cpp)
target_link_libraries(example PRIVATE gramfit::gramfit)
