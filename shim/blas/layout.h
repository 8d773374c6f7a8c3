#pragma once

// The screen of refused sizes, which the wrappers' assembly reads too: see screen_slot().
#define SCREEN_BITS 14
#define SCREEN_MULTIPLIER 0x61c88647
