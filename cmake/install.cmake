include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/gramfit")
install(TARGETS gramfit EXPORT gramfit INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY cpp/include/gramfit DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT gramfit FILE gramfitTargets.cmake NAMESPACE gramfit:: DESTINATION "${package_dir}")

write_basic_package_version_file(gramfitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/gramfitConfig.cmake "${PROJECT_BINARY_DIR}/gramfitConfigVersion.cmake"
        DESTINATION "${package_dir}")
