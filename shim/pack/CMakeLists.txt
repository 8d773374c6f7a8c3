gpushim_layer(pack gpushim_toolchain nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(gpushim_pack PUBLIC "${PROJECT_SOURCE_DIR}/include")
