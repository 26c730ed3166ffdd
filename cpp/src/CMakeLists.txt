# The core is compiled once, as objects that make both the library and the Python extension.
function(gramfit_objects target)
  add_library(${target} OBJECT ${ARGN})
  gramfit_defaults(${target})
  target_include_directories(${target} PRIVATE .)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON)
  if(NOT WIN32 AND NOT APPLE)
    gramfit_options(${target} -fno-semantic-interposition)
  endif()
  # A parent project that names no build type would otherwise get unoptimised kernels.
  if(MSVC OR NOT PROJECT_IS_TOP_LEVEL)
    gramfit_options(${target} $<IF:$<CONFIG:Debug>,-O0,-O3>)
  endif()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/kernels/[^/]*target\\.cpp$")
gramfit_objects(gramfit_core ${sources})
gramfit_precompile(gramfit_core)
target_link_libraries(gramfit_core PRIVATE Eigen3::Eigen Threads::Threads)
# Under its own name, the linker would mix this Eigen with a consumer's, which may be of another
# version, or allocate in another way because of -march=native.
target_compile_definitions(gramfit_core PRIVATE Eigen=gramfit_eigen)
set(objects $<TARGET_OBJECTS:gramfit_core>)

# The compiler knows its target, where CMAKE_SYSTEM_PROCESSOR may name the host.
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  string(REGEX MATCH x86_64 gramfit_x86_64 "${CMAKE_OSX_ARCHITECTURES}")
  string(REGEX MATCH arm64 gramfit_arm64 "${CMAKE_OSX_ARCHITECTURES}")
else()
  include(CheckCXXSymbolExists)
  check_cxx_symbol_exists(__x86_64__ "" gramfit_x86_64)
  check_cxx_symbol_exists(__aarch64__ "" gramfit_arm64)
endif()

set(instruction_sets)
if(gramfit_x86_64 OR NOT gramfit_arm64)
  list(APPEND instruction_sets baseline)
endif()
if(gramfit_x86_64)
  list(APPEND instruction_sets avx2 avx512)
endif()
if(gramfit_arm64)
  list(APPEND instruction_sets neon)
endif()
set(avx2_options -mavx2 -mfma)
set(avx512_options -mavx512f -mavx512dq -mavx512vl -mfma)

foreach(name IN LISTS instruction_sets)
  gramfit_objects(gramfit_${name} kernels/target.cpp kernels/batch_target.cpp
                  kernels/outer_target.cpp kernels/pencil_target.cpp)
  target_compile_definitions(gramfit_${name} PRIVATE GRAMFIT_TARGET=${name})
  set(options ${${name}_options})
  if(gramfit_x86_64 AND gramfit_arm64)  # a universal binary: only one half takes them
    list(TRANSFORM options PREPEND "SHELL:-Xarch_x86_64 ")
  endif()
  gramfit_options(gramfit_${name} ${options})
  list(APPEND objects $<TARGET_OBJECTS:gramfit_${name}>)
endforeach()

add_library(gramfit ${objects})
add_library(gramfit::gramfit ALIAS gramfit)
target_compile_features(gramfit PUBLIC cxx_std_20)
target_include_directories(gramfit PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>")
target_link_libraries(gramfit PRIVATE Threads::Threads)
set_target_properties(gramfit PROPERTIES LINKER_LANGUAGE CXX WINDOWS_EXPORT_ALL_SYMBOLS ON)
if(NOT SKBUILD)  # a wheel cannot hold the symbolic links of a versioned library
  set_target_properties(gramfit PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

set(gramfit_object_files ${objects} PARENT_SCOPE)
set(gramfit_instruction_sets ${instruction_sets} PARENT_SCOPE)
