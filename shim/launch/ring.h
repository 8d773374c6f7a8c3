#pragma once

// A thread's ring of launches, as the wrappers' assembly sees it: the byte offset of the newest
// entry, then the entries, each a binding and a handle.
#define RING_ENTRIES 8
#define RING_ENTRY_SIZE 16
#define RING_FIRST_ENTRY 8
