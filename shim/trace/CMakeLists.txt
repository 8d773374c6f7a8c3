gpushim_layer(trace gpushim_plan gpushim_real)
target_link_libraries(gpushim_trace PRIVATE nlohmann_json::nlohmann_json)
target_link_options(gpushim_trace INTERFACE "LINKER:--wrap=_Unwind_Find_FDE")
