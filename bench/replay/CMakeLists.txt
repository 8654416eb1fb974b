add_executable(replay EXCLUDE_FROM_ALL main.cpp fleet.cpp shelf.cpp)
target_link_libraries(replay PRIVATE reprise_cache nlohmann_json::nlohmann_json)
