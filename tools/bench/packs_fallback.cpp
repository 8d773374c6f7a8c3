#include <gpushim/host.h>

GPUSHIM_HOST_FUNCTION(nothing, GPUSHIM_HOST_CAPTURABLE) { return launch == nullptr; }
