# How gramfit's own sources are compiled. None of it reaches a consumer.

# Adds options as GCC spells them, which clang-cl takes behind a prefix.
function(gramfit_options target)
  set(options ${ARGN})
  if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")
    list(TRANSFORM options PREPEND "/clang:")
  endif()
  target_compile_options(${target} PRIVATE ${options})
endfunction()

function(gramfit_defaults target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/cpp/include")
  # Double-double arithmetic needs every rounding exactly where the source puts it, and NaN must
  # be seen, whatever flags a parent project has set.
  gramfit_options(${target} -fno-fast-math -ffp-contract=off -fno-math-errno)
  gramfit_options(${target} -Wall -Wextra -Wno-missing-field-initializers)
  if(WIN32)
    target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
  endif()
endfunction()

# Parsing these takes half the time of an unoptimised build. Further arguments name more headers.
# <cfloat> is first since, with libc++ 22 for macOS, it defines nothing once <cmath> has been read.
function(gramfit_precompile target)
  if(GRAMFIT_PRECOMPILE)
    target_precompile_headers(${target} PRIVATE <cfloat> <algorithm> <array> <atomic> <chrono>
      <cmath> <condition_variable> <functional> <memory> <mutex> <numeric> <optional> <span>
      <stdexcept> <string> <thread> <vector> ${ARGN})
  endif()
endfunction()
