find_package(Threads REQUIRED)

if(GRAMFIT_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  # pip supplies Eigen as cmeel-eigen, in a folder that CMake does not search by itself.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -X utf8 -c
            "from importlib.metadata import distribution as d; print(d('cmeel-eigen').locate_file('cmeel.prefix'))"
    OUTPUT_VARIABLE gramfit_eigen_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  cmake_path(SET gramfit_eigen_prefix "${gramfit_eigen_prefix}")
endif()

# A parent project may have brought its own.
if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 CONFIG QUIET HINTS ${gramfit_eigen_prefix})
  if(NOT Eigen3_FOUND OR Eigen3_VERSION VERSION_LESS 3.4)
    message(FATAL_ERROR
      "Building gramfit needs Eigen 3.4 or later, which was not found. Install it with one of\n"
      "  apt install libeigen3-dev\n"
      "  dnf install eigen3-devel\n"
      "  brew install eigen\n"
      "  vcpkg install eigen3\n"
      "  pip install cmeel-eigen   (then configure with -DCMAKE_PREFIX_PATH=\"$(cmeel cmake)\")\n"
      "or set Eigen3_DIR to the folder that holds Eigen3Config.cmake.")
  endif()
  message(STATUS "Found Eigen ${Eigen3_VERSION}: ${Eigen3_DIR}")
endif()
