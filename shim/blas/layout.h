#pragma once

// The filter of refused sizes, which the wrappers' assembly reads too: see filter_slot().
#define FILTER_BITS 14
#define FILTER_MULTIPLIER 0x61c88647
