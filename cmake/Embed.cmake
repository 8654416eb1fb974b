# Puts files inside the program, as server/page/embedded.h declares them. The source is written while configuring, so
# that the linter finds it without a build, and holds each file's hash, so that a change compiles it again.
function(reprise_embed target)
  set(arrays "")
  set(entries "")
  foreach(file IN LISTS ARGN)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${file})
    file(SHA256 ${file} hash)
    string(MAKE_C_IDENTIFIER ${name} array)
    string(APPEND arrays "constexpr unsigned char ${array}[] = {\n#embed \"${file}\"\n};\n")
    string(APPEND entries "    {\"${name}\", \"${hash}\", ${array}},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})

  file(CONFIGURE OUTPUT embedded.cpp @ONLY CONTENT [[
#include "server/page/embedded.h"

namespace reprise::server {
@arrays@
constexpr EmbeddedFile kFiles[] = {
@entries@};

std::span<const EmbeddedFile> embedded_files() {
    return kFiles;
}
}  // namespace reprise::server
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
  # Before C++26, #embed is an extension.
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp PROPERTIES COMPILE_OPTIONS -w)
endfunction()
