reprise_layer(USES kv LIBRARIES CURL::libcurl imported::aws imported::hiredis imported::xxhash LibXml2::LibXml2)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(disk/checksum_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2 SKIP_PRECOMPILE_HEADERS ON)
endif()
