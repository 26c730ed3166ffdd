include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/gramfitTargets.cmake")

# The package has no components, so none that is required can be found.
foreach(gramfit_component IN LISTS gramfit_FIND_COMPONENTS)
  if(gramfit_FIND_REQUIRED_${gramfit_component})
    set(gramfit_FOUND FALSE)
    set(gramfit_NOT_FOUND_MESSAGE "gramfit has no component '${gramfit_component}'.")
  endif()
endforeach()
