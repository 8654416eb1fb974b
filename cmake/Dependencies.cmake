# Libraries from environment.yml.

find_package(Threads REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog CONFIG REQUIRED)

# For packages whose CMake files are missing, or ask for more than we use.
function(reprise_import name header)
  find_path(${name}_INCLUDE ${header} REQUIRED)
  add_library(imported::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(imported::${name} INTERFACE ${${name}_INCLUDE})
  foreach(library IN LISTS ARGN)
    find_library(${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(imported::${name} INTERFACE ${${library}_LIBRARY})
  endforeach()
endfunction()

reprise_import(ggml ggml.h ggml-base)
reprise_import(httplib httplib.h)
reprise_import(iconv iconv.h iconv)
reprise_import(icu unicode/uchar.h icuuc)
reprise_import(llama llama.h llama ggml ggml-base)
reprise_import(prometheus prometheus/registry.h prometheus-cpp-core)
reprise_import(sqlite sqlite3.h sqlite3)
reprise_import(xxhash xxhash.h xxhash)
