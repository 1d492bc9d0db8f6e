// A stand-in for an OpenCL library with one GPU, for the faults that PoCL does not have. It computes nothing. It aborts
// at exit unless it made BUILDS builds from source and everything was released.

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef VENDOR
#define VENDOR 0x13B5
#endif
#ifndef BINARY_BYTES
#define BINARY_BYTES 4
#endif
#ifndef BINARY_STATUS
#define BINARY_STATUS 0
#endif
#ifndef LAUNCH_STATUS
#define LAUNCH_STATUS 0
#endif

static char object;
static int objects, builds;

static void *make(int *status) { *status = 0; objects++; return &object; }
static int release(void) { objects--; return 0; }
__attribute__((destructor)) static void finish(void) { assert(objects == 0 && builds == BUILDS); }

static int answer(const void *data, size_t bytes, size_t size, void *value, size_t *needed) {
    if (value) { assert(size >= bytes); memcpy(value, data, bytes); }
    if (needed) *needed = bytes;
    return 0;
}
#define QUERY unsigned name, size_t size, void *value, size_t *needed
#define TEXT(text) answer(text, sizeof text, size, value, needed)
#define NUMBER(type, number) answer(&(type){number}, sizeof(type), size, value, needed)

int clGetPlatformIDs(unsigned capacity, void **list, unsigned *count) {
#ifdef SPLITS_LIST
    for (char *at = getenv("OCL_ICD_FILENAMES"); (at = strchr(at, ':')); at++) *at = 0;
#endif
    if (list) *list = &object;
    if (count) *count = 1;
    return 0;
}
int clGetDeviceIDs(void *platform, uint64_t kind, unsigned capacity, void **list, unsigned *count) {
    return clGetPlatformIDs(capacity, list, count);
}
int clGetPlatformInfo(void *platform, QUERY) { return TEXT("Stub"); }
int clGetDeviceInfo(void *device, QUERY) {
    switch (name) {
    case 0x1000: return NUMBER(uint64_t, 4);
    case 0x1001: return NUMBER(uint32_t, VENDOR);
    case 0x1004: case 0x1005: return NUMBER(size_t, 1024);
    case 0x1010: case 0x101F: case 0x1023: return NUMBER(uint64_t, 1 << 20);
    case 0x102B: case 0x102D: case 0x102F: return TEXT("OpenCL 1.1 Stub");
    default: return NUMBER(uint32_t, 1);
    }
}

void *clCreateContext(void *properties, unsigned count, void *devices, void *callback, void *data, int *status) {
    return make(status);
}
void *clCreateCommandQueue(void *context, void *device, uint64_t properties, int *status) { return make(status); }
void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status) { return make(status); }
void *clCreateKernel(void *program, const char *name, int *status) { return make(status); }
void *clCreateProgramWithSource(void *context, unsigned count, void *sources, void *lengths, int *status) {
    builds++;
    return make(status);
}
void *clCreateProgramWithBinary(
    void *context, unsigned count, void *devices, size_t *lengths, char **binaries, int *statuses, int *status
) {
    assert(*lengths == 4 && strcmp(*binaries, "bin") == 0);
    return (*status = BINARY_STATUS) ? NULL : make(status);
}
int clGetProgramInfo(void *program, QUERY) {
    if (name == 0x1165) return NUMBER(size_t, BINARY_BYTES);
    strcpy(*(char **)value, "bin");
    return 0;
}
int clGetKernelInfo(void *kernel, QUERY) { return NUMBER(uint32_t, 0); }
int clGetKernelWorkGroupInfo(void *kernel, void *device, QUERY) {
    return name == 0x11B0 ? NUMBER(size_t, 256) : NUMBER(uint64_t, 0);
}

int clBuildProgram() { return 0; }
int clGetProgramBuildInfo() { return -30; }
int clSetKernelArg() { return 0; }
int clEnqueueWriteBuffer() { return LAUNCH_STATUS; }
int clEnqueueReadBuffer() { return 0; }
int clEnqueueNDRangeKernel() { return LAUNCH_STATUS; }
#ifndef NO_FINISH
int clFinish() { return 0; }
#endif
int clReleaseKernel() { return release(); }
int clReleaseProgram() { return release(); }
int clReleaseMemObject() { return release(); }
int clReleaseCommandQueue() { return release(); }
int clReleaseContext() { return release(); }
