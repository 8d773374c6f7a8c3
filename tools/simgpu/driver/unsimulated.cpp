// Functions that PyCUDA binds when it is imported, and so must exist. Each says that it is not
// simulated and returns 801, and cuGetProcAddress does not offer it.

#include "simgpu/driver/entry.hpp"

namespace simgpu {
namespace {

void refuse() { fail(CUDA_ERROR_NOT_SUPPORTED); }

}  // namespace

#define SIMGPU_UNSIMULATED(name) SIMGPU_EXPORT(#name, name##_, kNotSimulated, refuse)

SIMGPU_UNSIMULATED(cuArray3DCreate_v2);
SIMGPU_UNSIMULATED(cuArray3DGetDescriptor_v2);
SIMGPU_UNSIMULATED(cuArrayCreate_v2);
SIMGPU_UNSIMULATED(cuArrayDestroy);
SIMGPU_UNSIMULATED(cuArrayGetDescriptor_v2);
SIMGPU_UNSIMULATED(cuCtxAttach);
SIMGPU_UNSIMULATED(cuCtxGetSharedMemConfig);
SIMGPU_UNSIMULATED(cuCtxSetSharedMemConfig);
SIMGPU_UNSIMULATED(cuDeviceGetByPCIBusId);
SIMGPU_UNSIMULATED(cuFuncSetSharedSize);
SIMGPU_UNSIMULATED(cuIpcCloseMemHandle);
SIMGPU_UNSIMULATED(cuIpcGetEventHandle);
SIMGPU_UNSIMULATED(cuIpcGetMemHandle);
SIMGPU_UNSIMULATED(cuIpcOpenEventHandle);
SIMGPU_UNSIMULATED(cuIpcOpenMemHandle_v2);
SIMGPU_UNSIMULATED(cuLaunch);
SIMGPU_UNSIMULATED(cuLaunchGrid);
SIMGPU_UNSIMULATED(cuLaunchGridAsync);
SIMGPU_UNSIMULATED(cuMemcpy3DPeer);
SIMGPU_UNSIMULATED(cuMemcpy3DPeerAsync);
SIMGPU_UNSIMULATED(cuMemcpyAtoA_v2);
SIMGPU_UNSIMULATED(cuMemcpyAtoD_v2);
SIMGPU_UNSIMULATED(cuMemcpyAtoH_v2);
SIMGPU_UNSIMULATED(cuMemcpyDtoA_v2);
SIMGPU_UNSIMULATED(cuMemcpyHtoA_v2);
SIMGPU_UNSIMULATED(cuModuleGetSurfRef);
SIMGPU_UNSIMULATED(cuModuleGetTexRef);
SIMGPU_UNSIMULATED(cuParamSetSize);
SIMGPU_UNSIMULATED(cuParamSetTexRef);
SIMGPU_UNSIMULATED(cuParamSetf);
SIMGPU_UNSIMULATED(cuParamSeti);
SIMGPU_UNSIMULATED(cuParamSetv);
SIMGPU_UNSIMULATED(cuProfilerInitialize);
SIMGPU_UNSIMULATED(cuStreamAttachMemAsync);
SIMGPU_UNSIMULATED(cuSurfRefGetArray);
SIMGPU_UNSIMULATED(cuSurfRefSetArray);
SIMGPU_UNSIMULATED(cuTexRefCreate);
SIMGPU_UNSIMULATED(cuTexRefDestroy);
SIMGPU_UNSIMULATED(cuTexRefGetAddressMode);
SIMGPU_UNSIMULATED(cuTexRefGetAddress_v2);
SIMGPU_UNSIMULATED(cuTexRefGetArray);
SIMGPU_UNSIMULATED(cuTexRefGetFilterMode);
SIMGPU_UNSIMULATED(cuTexRefGetFlags);
SIMGPU_UNSIMULATED(cuTexRefGetFormat);
SIMGPU_UNSIMULATED(cuTexRefSetAddress2D_v3);
SIMGPU_UNSIMULATED(cuTexRefSetAddressMode);
SIMGPU_UNSIMULATED(cuTexRefSetAddress_v2);
SIMGPU_UNSIMULATED(cuTexRefSetArray);
SIMGPU_UNSIMULATED(cuTexRefSetFilterMode);
SIMGPU_UNSIMULATED(cuTexRefSetFlags);
SIMGPU_UNSIMULATED(cuTexRefSetFormat);

}  // namespace simgpu
