find_package(doctest 2.4.9 CONFIG QUIET)
if(NOT doctest_FOUND)
  message(FATAL_ERROR
    "gramfit's tests need doctest 2.4.9 or later, which was not found. Install it with one of\n"
    "  apt install doctest-dev\n"
    "  dnf install doctest-devel\n"
    "  brew install doctest\n"
    "  vcpkg install doctest\n"
    "or add its prefix to CMAKE_PREFIX_PATH.")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gramfit_tests ${sources})
gramfit_defaults(gramfit_tests)
gramfit_precompile(gramfit_tests <iostream> <random> <sstream>)
# This compiles twice as fast, and the time is spent in the library.
gramfit_options(gramfit_tests $<$<CONFIG:Release>:-O1>)
target_link_libraries(gramfit_tests PRIVATE gramfit::gramfit doctest::doctest Threads::Threads)

foreach(name IN LISTS gramfit_instruction_sets)
  add_test(NAME ${name} COMMAND gramfit_tests)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT GRAMFIT_ISA=${name} SKIP_RETURN_CODE 77)
  if(WIN32)
    set_tests_properties(${name} PROPERTIES WORKING_DIRECTORY $<TARGET_FILE_DIR:gramfit>)
  endif()
endforeach()
