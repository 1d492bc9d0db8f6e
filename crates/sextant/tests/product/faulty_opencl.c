// PoCL behind a layer that adds the faults which the environment asks for. Every other call goes straight through.
//
// FAULT is what happens to a kernel whose source contains FAULT_IN: crash, hang, reject, blank or launch. With stop,
// the process is terminated, if it is the one that removes the file `once`.
// AS_GPU makes the device a GPU that claims zero-copy memory and has none, with no doubles and no halves.
// DRIVER replaces the driver's version. Each compilation appends a line to the file COMPILED.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #function))

static int is_fault(const char *name) { return getenv("FAULT") && strcmp(getenv("FAULT"), name) == 0; }

static int answer(const void *data, size_t bytes, void *value, size_t *needed) {
    if (value) memcpy(value, data, bytes);
    if (needed) *needed = bytes;
    return 0;
}

int clGetDeviceInfo(void *device, unsigned name, size_t size, void *value, size_t *needed) {
    if (is_fault("list")) abort();
    if (name == 0x102D && getenv("DRIVER")) return answer(getenv("DRIVER"), strlen(getenv("DRIVER")) + 1, value, needed);
    if (getenv("AS_GPU")) {
        if (name == 0x1000) return answer(&(uint64_t){4}, 8, value, needed);
        if (name == 0x1035) return answer(&(uint32_t){1}, 4, value, needed);
        if (name == 0x1030) return answer("", 1, value, needed);
    }
    return REAL(clGetDeviceInfo)(device, name, size, value, needed);
}

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status) {
    if (getenv("AS_GPU") && (flags & (8 | 16))) abort();
    return REAL(clCreateBuffer)(context, flags, size, host, status);
}

void *clEnqueueMapBuffer(void) { abort(); }

void *clCreateProgramWithSource(void *context, unsigned count, const char **sources, size_t *lengths, int *status) {
    const char *source = sources[0], *before = "", *pattern = getenv("FAULT_IN");
    int is_hit = pattern && strstr(source, pattern);
    FILE *log = getenv("COMPILED") ? fopen(getenv("COMPILED"), "a") : NULL;
    if (log) fputs(is_hit ? "faulty\n" : "sound\n", log), fclose(log);
    // Some drivers chatter on standard output.
    if (getenv("CHATTER")) puts("compiling"), fflush(stdout);

    if (getenv("AS_GPU")) before = "#undef double\n#define double none\n#define half none\n";
    if (is_hit && is_fault("crash")) fputs("LLVM ERROR: cannot select\n", stderr), abort();
    if (is_hit && is_fault("stop") && unlink("once") == 0) signal(SIGTERM, SIG_DFL), raise(SIGTERM);
    while (is_hit && is_fault("hang")) sleep(1);
    if (is_hit && is_fault("reject")) before = "#error the compiler gives up\n";
    if (is_hit && is_fault("blank")) before = "#define get_group_id(axis) 0x400000\n";
    const char *parts[] = {before, source};
    return REAL(clCreateProgramWithSource)(context, 2, parts, NULL, status);
}

int clEnqueueNDRangeKernel(
    void *queue, void *kernel, unsigned axes, size_t *offset, size_t *items, size_t *group, unsigned waits, void *events,
    void *event
) {
    if (is_fault("launch") && *group > 16) return -5;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, items, group, waits, events, event);
}
