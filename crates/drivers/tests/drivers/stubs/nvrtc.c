// A stand-in for NVRTC MAJOR.MINOR, with the functions and some of the architectures of that release. Its output is
// the kind of code, its version, and the first option that it was given.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OUTPUT_BYTES 128

static int output(const char *kind, const char *program, char *text) {
    snprintf(text, OUTPUT_BYTES, "%s %d.%d %s", kind, MAJOR, MINOR, program);
    return 0;
}

int nvrtcVersion(int *major, int *minor) { *major = MAJOR, *minor = MINOR; return 0; }
const char *nvrtcGetErrorString(int status) { return "NVRTC_ERROR"; }
int nvrtcCreateProgram(char **program, const char *source, const char *name, int count, void *headers, void *names) {
    *program = calloc(1, 64);
    return 0;
}
int nvrtcCompileProgram(char *program, int count, const char **options) { strncpy(program, options[0], 63); return 0; }
int nvrtcDestroyProgram(char **program) { free(*program); return 0; }
int nvrtcGetProgramLogSize(char *program, size_t *size) { *size = 1; return 0; }
int nvrtcGetProgramLog(char *program, char *log) { *log = 0; return 0; }
int nvrtcGetPTXSize(char *program, size_t *size) { *size = OUTPUT_BYTES; return 0; }
int nvrtcGetPTX(char *program, char *ptx) { return output("ptx", program, ptx); }

#if MAJOR >= 11
static const int architectures[] = {
#if MAJOR <= 12
    50, 53, 70,
#endif
    75, 80, 86,
#if MAJOR >= 12
    90,
#endif
#if MAJOR >= 13
    110,
#endif
};
int nvrtcGetNumSupportedArchs(int *count) { *count = sizeof architectures / sizeof(int); return 0; }
int nvrtcGetSupportedArchs(int *list) { memcpy(list, architectures, sizeof architectures); return 0; }
int nvrtcGetCUBINSize(char *program, size_t *size) { *size = OUTPUT_BYTES; return 0; }
int nvrtcGetCUBIN(char *program, char *cubin) { return output("cubin", program, cubin); }
#endif
