reprise_layer(USES core pages LIBRARIES imported::sqlite imported::xxhash)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(checksum_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2 SKIP_PRECOMPILE_HEADERS ON)
endif()
