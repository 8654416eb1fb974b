# Each top folder of src/ is one library, and the build fails if it includes what it should not.

# Adds the layers' folders, lowest first.
function(reprise_layers)
  set(REPRISE_VISIBLE_LAYERS "")
  foreach(layer IN LISTS ARGN)
    list(APPEND REPRISE_VISIBLE_LAYERS ${layer})
    add_subdirectory(src/${layer})
  endforeach()
endfunction()

# Makes the library reprise_<folder> of the current folder's sources and its subfolders', less main.cpp.
#   USES       the layers that it builds on
#   LIBRARIES  the outside libraries that its sources need
function(reprise_layer)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "USES;LIBRARIES")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME layer)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cpp *.h)

  set(check ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  add_custom_command(
    OUTPUT includes.checked
    COMMAND ${CMAKE_COMMAND} -DLAYER=${layer} "-DVISIBLE=${REPRISE_VISIBLE_LAYERS}" "-DFILES=${files}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch includes.checked
    DEPENDS ${files} ${check}
    COMMENT "Checking what ${layer} includes"
    DEPENDS_EXPLICIT_ONLY
    VERBATIM)

  list(FILTER files EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND reprise_)
  add_library(reprise_${layer} STATIC ${files} includes.checked)
  set_target_properties(reprise_${layer} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(reprise_${layer} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(reprise_${layer} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  if(nlohmann_json::nlohmann_json IN_LIST arg_LIBRARIES)
    target_precompile_headers(reprise_${layer} REUSE_FROM precompiled_json)
  else()
    target_precompile_headers(reprise_${layer} REUSE_FROM precompiled_standard)
  endif()
endfunction()
