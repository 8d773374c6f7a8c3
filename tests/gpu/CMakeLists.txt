include(instructions.cmake)
