include(../cmake/testing.cmake)
gpushim_add_subfolders()
