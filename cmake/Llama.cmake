# Finds llama.cpp: the package of environment.yml, or the one that is installed in REPRISE_LLAMA_PREFIX.
# Defines imported::ggml, imported::llama and imported::mtmd, and sets `llama_files` to what an install must bring.

set(REPRISE_LLAMA_PREFIX "" CACHE PATH "Where llama.cpp is installed; empty for the package")

# reprise_find_in_prefix(VARIABLE FILE FOLDER...): sets VARIABLE to the first of the prefix's folders that has FILE.
function(reprise_find_in_prefix variable file)
  foreach(folder IN LISTS ARGN)
    if(EXISTS ${REPRISE_LLAMA_PREFIX}/${folder}/${file})
      set(${variable} ${REPRISE_LLAMA_PREFIX}/${folder} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "REPRISE_LLAMA_PREFIX is ${REPRISE_LLAMA_PREFIX}, which has no ${ARGV2}/${file}. Name the folder "
                      "that llama.cpp's `cmake --install` filled, from a build with shared libraries and with its "
                      "tools, or unset the variable to use the package. See docs/install.md.")
endfunction()

# The environment has a llama.cpp of its own, so the prefix must be searched first. But a prefix such as /usr/local has
# other libraries too, which must not hide the environment's. So llama.cpp's files alone are gathered in `folder`.
function(reprise_gather_llama folder)
  foreach(header mtmd.h llama.h)
    reprise_find_in_prefix(include ${header} include)
  endforeach()
  foreach(library ggml-base ggml mtmd llama)
    reprise_find_in_prefix(lib lib${library}.so lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE})
  endforeach()
  file(STRINGS ${include}/llama.h is_recent REGEX LLAMA_CONTEXT_TYPE_MTP)
  if(NOT is_recent)
    message(FATAL_ERROR "The llama.cpp in ${REPRISE_LLAMA_PREFIX} is too old: Reprise needs build 9222 or later.")
  endif()

  # Copies get a new time when their content changes. An install keeps the old one, which would rebuild nothing.
  file(GLOB headers RELATIVE ${include} ${include}/llama*.h ${include}/mtmd*.h ${include}/gg*.h)
  foreach(header IN LISTS headers)
    configure_file(${include}/${header} ${folder}/include/${header} COPYONLY)
  endforeach()

  # With GGML_BACKEND_DL the back ends are modules, which lie in bin unless GGML_BACKEND_DIR says otherwise.
  file(GLOB files ${lib}/libllama.so* ${lib}/libmtmd.so* ${lib}/libggml*.so* ${lib}/*/libggml-*.so
       ${REPRISE_LLAMA_PREFIX}/bin/libggml-*.so ${REPRISE_LLAMA_PREFIX}/libexec/libggml-*.so)
  if(NOT files MATCHES "/libggml-cpu")
    message(FATAL_ERROR "The llama.cpp in ${REPRISE_LLAMA_PREFIX} has no CPU back end (libggml-cpu) in bin or lib.")
  endif()
  file(REMOVE_RECURSE ${folder}/lib)
  file(MAKE_DIRECTORY ${folder}/lib)
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    file(CREATE_LINK ${file} ${folder}/lib/${name} SYMBOLIC)
  endforeach()
  set(llama_files ${files} PARENT_SCOPE)
  set(llama_prefix_lib ${lib} PARENT_SCOPE)
endfunction()

find_path(llama_package_lib libllama.so PATH_SUFFIXES lib REQUIRED)
if(REPRISE_LLAMA_PREFIX)
  set(llama_folder ${CMAKE_BINARY_DIR}/llama)
  reprise_gather_llama(${llama_folder})
  # The prefix's own folder comes last, for what its libraries need beside them, such as a GPU's runtime. They were
  # linked by another compiler, maybe to a newer C library than ours knows.
  add_link_options(LINKER:-rpath,${llama_folder}/lib:${llama_package_lib}:${llama_prefix_lib}
                   LINKER:--allow-shlib-undefined)
else()
  cmake_path(GET llama_package_lib PARENT_PATH llama_folder)
  file(GLOB llama_files ${llama_folder}/lib/libllama.so.* ${llama_folder}/lib/libmtmd.so.*
       ${llama_folder}/lib/libggml*.so.*)
  # Ahead of the empty entries with which CMake pads the search path, as those stand for the current folder.
  add_link_options(LINKER:-rpath,${llama_package_lib})
endif()

function(reprise_import_llama name)
  list(TRANSFORM ARGN REPLACE ".+" "${llama_folder}/lib/lib\\0.so" OUTPUT_VARIABLE libraries)
  add_library(imported::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(imported::${name} INTERFACE ${llama_folder}/include)
  target_link_libraries(imported::${name} INTERFACE ${libraries})
endfunction()

reprise_import_llama(ggml ggml-base)
reprise_import_llama(llama llama ggml ggml-base)
reprise_import_llama(mtmd mtmd)

# A library with a search path of its own ignores the program's. So the program asks for the back ends itself, and
# they are loaded before libggml looks for them.
if(REPRISE_LLAMA_PREFIX)
  file(GLOB back_ends ${llama_folder}/lib/libggml-*.so.[0-9])
  list(JOIN back_ends , back_ends)
  target_link_options(imported::llama INTERFACE LINKER:--push-state,--no-as-needed,${back_ends},--pop-state)
endif()
