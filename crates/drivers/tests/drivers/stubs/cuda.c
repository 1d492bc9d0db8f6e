// A stand-in for libcuda with one device and 1 MiB to allocate. It aborts at a call that a real driver would refuse or
// mishandle, and at exit if anything leaked. As on a real device, work is only certain to be done once its stream has
// been waited for. Its kernels are those of contract.rs.

#include <assert.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION 13000
#endif
#ifndef ARCHITECTURE
#define ARCHITECTURE 90
#endif
#ifndef INIT_STATUS
#define INIT_STATUS 0
#endif
#ifndef LAUNCH_STATUS
#define LAUNCH_STATUS 0
#endif

typedef struct { int reverses, shared_limit; } Module;
typedef struct { Module *function; unsigned grid[3], block[3], shared; void **parameters, **extra; } Parameters;
typedef struct { int reverses, items, addend, count; float *x, *y; } Node;
typedef struct { size_t count; Node nodes[8]; } Graph;
typedef struct { Graph *graph; int launches; } Stream;

static char context;
static atomic_int initialised, objects, pushes;
static _Thread_local int depth;
static _Thread_local struct { void *to; const void *from; size_t bytes; } copy;

static void *make(size_t bytes) { assert(depth > 0 && bytes > 0); objects++; return calloc(1, bytes); }
static int destroy(void *object) { assert(depth > 0); objects--; free(object); return 0; }
__attribute__((destructor)) static void finish(void) { assert(objects == 0 && pushes == 0); }

int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuInit(unsigned flags) { assert(flags == 0); initialised = 1; return INIT_STATUS; }
int cuGetErrorName(int status, const char **name) {
    *name = status == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : status == 100 ? "CUDA_ERROR_NO_DEVICE" : NULL;
    return *name == NULL;
}
int cuGetErrorString(int status, const char **text) { *text = "the driver's words"; return 0; }
int cuDeviceGetCount(int *count) { assert(initialised); *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = 40 + ordinal; return 0; }
int cuDeviceGetName(char *name, int len, int device) { strncpy(name, "Stub GPU", len); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 1 << 30; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int values[] = {
        [1] = 1024, [5] = INT32_MAX, [8] = 49152, [16] = 132, [75] = ARCHITECTURE / 10, [76] = ARCHITECTURE % 10,
        [97] = ARCHITECTURE < 70 ? 0 : 232448,
    };
    assert(device == 40);
    *value = values[attribute];
    return 0;
}

int cuDevicePrimaryCtxRetain(void **primary, int device) {
#ifdef FORBID_CONTEXT
    abort();
#endif
    *primary = &context;
    return 0;
}
int cuCtxPushCurrent_v2(void *pushed) { assert(pushed == &context); depth++, pushes++; return 0; }
int cuCtxPopCurrent_v2(void **popped) { assert(depth > 0); depth--, pushes--; *popped = &context; return 0; }

int cuMemAlloc_v2(void **address, size_t bytes) {
    if (bytes > 1 << 20) return 2;
    *address = make(bytes);
    return 0;
}
int cuMemFree_v2(void *address) { return destroy(address); }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream) {
    assert(depth > 0 && stream == 2 && copy.bytes == 0);
    copy.to = to, copy.from = from, copy.bytes = bytes;
    return 0;
}
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream) {
    return cuMemcpyHtoDAsync_v2(to, from, bytes, stream);
}

int cuModuleLoadDataEx(Module **module, const char *image, unsigned count, int *options, void **values) {
    assert((uintptr_t)image % 8 == 0 && count == 2 && options[0] == 5 && options[1] == 6);
    if (strstr(image, "--gpu-architecture") == NULL) {
        strncpy(values[0], "the loader's log", (size_t)values[1]);
        return 200;
    }
    *module = make(sizeof(Module));
    (*module)->shared_limit = 49152 - 64;
    return 0;
}
int cuModuleGetFunction(Module **function, Module *module, const char *name) {
    module->reverses = strcmp(name, "reverse_groups") == 0;
    *function = module;
    return module->reverses || strcmp(name, "double_and_add") == 0 ? 0 : 500;
}
int cuModuleUnload(Module *module) { return destroy(module); }
// Each kernel takes at most 384 threads, and has 64 bytes of static shared memory. Clusters are unknown.
int cuFuncGetAttribute(int *value, int attribute, Module *function) {
    assert(depth > 0);
    if (attribute > 1) return 1;
    *value = attribute == 0 ? 384 : 64;
    return 0;
}
int cuFuncSetAttribute(Module *function, int attribute, int value) {
    assert(depth > 0 && attribute == 8 && value + 64 <= 232448);
    function->shared_limit = value;
    return 0;
}

int cuGraphCreate(Graph **graph, unsigned flags) { *graph = make(sizeof(Graph)); return 0; }
int cuGraphAddKernelNode(Node **added, Graph *graph, Node **dependencies, size_t count, const Parameters *p) {
    Node *node = *added = &graph->nodes[graph->count];
    assert(graph->count++ == 0 ? count == 0 : count == 1 && dependencies[0] == node - 1);
    assert(p->grid[0] > 0 && p->grid[1] * p->grid[2] * p->block[1] * p->block[2] == 1 && p->extra == NULL);
    assert(p->shared >= 48 && p->shared <= p->function->shared_limit);
    *node = (Node){.reverses = p->function->reverses, .items = p->grid[0] * p->block[0]};
    node->x = *(float **)p->parameters[0];
    if (node->reverses) node->y = *(float **)p->parameters[1];
    else node->addend = *(int *)p->parameters[1], node->count = *(int *)p->parameters[2];
    return 0;
}
int cuGraphInstantiate(Graph **executable, Graph *graph, Node **failed, char *log, size_t log_bytes) {
    memset(log, 0, log_bytes);
    *executable = memcpy(make(sizeof(Graph)), graph, sizeof(Graph));
    return 0;
}
#ifndef NO_GRAPH_LAUNCH
int cuGraphLaunch(Graph *executable, Stream *stream) {
    assert(depth > 0 && (stream->graph == NULL || stream->graph == executable));
    stream->graph = executable, stream->launches++;
    return 0;
}
#endif
int cuGraphDestroy(Graph *graph) { return destroy(graph); }
int cuGraphExecDestroy(Graph *executable) { return destroy(executable); }

int cuStreamCreate(Stream **stream, unsigned flags) { assert(flags == 1); *stream = make(sizeof(Stream)); return 0; }
int cuStreamDestroy_v2(Stream *stream) { assert(stream->launches == 0); return destroy(stream); }
int cuStreamSynchronize(Stream *stream) {
    assert(depth > 0);
    if ((uintptr_t)stream == 2) {
        memcpy(copy.to, copy.from, copy.bytes);
        copy.bytes = 0;
        return 0;
    }
    for (; stream->launches > 0; stream->launches--)
        for (Node *n = stream->graph->nodes; n < stream->graph->nodes + stream->graph->count; n++)
            for (int i = 0; i < n->items; i++)
                if (n->reverses) n->y[i] = n->x[i / 12 * 12 + 11 - i % 12];
                else if (i < n->count) n->x[i] = 2 * n->x[i] + n->addend;
    return LAUNCH_STATUS;
}
