# `cmake --install`: the programs, llama.cpp's libraries, and the shells' completions. The prefix must be a conda
# environment that has the other libraries, as scripts/install and the recipe see to.
#
# llama.cpp's own package would bring a gigabyte of MKL, for a BLAS back end that Reprise unloads unused. So its
# libraries are installed here, in a folder of their own, with a stand-in for that back end.

set(private lib/reprise)

add_library(no_blas SHARED packaging/no_blas.cpp)
set_target_properties(no_blas PROPERTIES OUTPUT_NAME ggml-blas SOVERSION 0
                                         LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/no-blas)
target_link_libraries(no_blas PRIVATE imported::ggml)
install(TARGETS no_blas LIBRARY DESTINATION ${private} NAMELINK_SKIP)

list(FILTER llama_files EXCLUDE REGEX "/libggml-blas[^/]*$")
install(FILES ${llama_files} DESTINATION ${private})

# This makes room for the path. It is set again below, to drop the entry that conda's compiler adds.
set_target_properties(reprise reprise-extract PROPERTIES INSTALL_RPATH "$ORIGIN/../${private}:$ORIGIN/../lib")
install(TARGETS reprise reprise-extract RUNTIME DESTINATION bin)
install(CODE [[
  set(program "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/reprise")
  foreach(file "${program}" "${program}-extract")
    file(RPATH_SET FILE "${file}" NEW_RPATH "$<TARGET_PROPERTY:reprise,INSTALL_RPATH>")
  endforeach()
  file(RPATH_REMOVE FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/reprise/libggml-blas.so.0")

  foreach(completion "bash;bash-completion/completions/reprise" "zsh;zsh/site-functions/_reprise"
                     "fish;fish/vendor_completions.d/reprise.fish")
    list(POP_FRONT completion shell file)
    execute_process(COMMAND "${program}" completion ${shell} OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/${file}" "${script}")
  endforeach()
]])
install(FILES deploy/reprise.service LICENSE DESTINATION share/reprise)
