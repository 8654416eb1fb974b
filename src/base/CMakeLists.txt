reprise_layer(LIBRARIES OpenSSL::Crypto imported::sqlite spdlog::spdlog Threads::Threads)

if(NOT REPRISE_SHARES_FORMAT)
  set_source_files_properties(format_instance.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
