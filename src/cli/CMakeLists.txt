reprise_layer(USES server LIBRARIES CLI11::CLI11 imported::edit nlohmann_json::nlohmann_json)

add_executable(reprise main.cpp)
target_link_libraries(reprise PRIVATE reprise_cli)
target_precompile_headers(reprise REUSE_FROM precompiled_standard)
