// A stand-in for libcuda.so.1, beside the mock of NVML in the folder FOLDER. It tells that mock what it allocates, and
// obeys the limits that were set there. These files steer it, by being there:
//   unfiltered  without CUDA_VISIBLE_DEVICES, a program sees two cards
//   miscounts   one result is wrong
//   no_device   cuInit fails
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
static u64 allocated;
static unsigned multiplier, increment;

static int is_there(const char *path) { return !access(path, F_OK); }

int cuInit(unsigned flags) { return is_there(FOLDER "/no_device") ? 100 : 0; }
int cuGetErrorName(int error, const char **name) { *name = "CUDA_ERROR_NO_DEVICE"; return 0; }
int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &allocated; return 0; }
int cuCtxSetCurrent(void *context) { return context == &allocated ? 0 : 201; }
int cuCtxSynchronize(void) { return usleep(100000); }
int cuModuleLoadData(void **module, const char *text) { *module = (void *)text; return 0; }
int cuModuleGetFunction(void **function, const char *module, const char *name) { return strstr(module, name) ? 0 : 500; }

int cuDeviceGetCount(int *count) {
    *count = getenv("CUDA_VISIBLE_DEVICES") || !is_there(FOLDER "/unfiltered") ? 1 : 2;
    return 0;
}

int cuMemAlloc_v2(u64 *address, size_t bytes) {
    char uuid[64], own_path[512] = "", path[512];
    u64 soft, hard, limit = ~0ULL;
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (fscanf(file, "0::%511s", own_path) != 1) strcpy(own_path, "none");
    fclose(file);
    file = fopen(FOLDER "/limits", "r");
    while (file && fscanf(file, "%63s /sys/fs/cgroup%511s %llu %llu", uuid, path, &soft, &hard) == 4)
        if (!strcmp(path, own_path) && !strcmp(uuid, getenv("LABQ_GPU_UUIDS"))) limit = hard;
    if (file) fclose(file);
    if (allocated + bytes > limit) return 2;
    *address = allocated += bytes;
    file = fopen(FOLDER "/clients", "a");
    fprintf(file, "%s %d %llu C\n", getenv("LABQ_GPU_UUIDS"), getpid(), allocated >> 20);
    return fclose(file);
}

int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void *stream, void **parameters, void **extra) {
    multiplier = 1, increment = 0;
    for (unsigned left = *(unsigned *)parameters[1]; left; left--)
        multiplier *= 1664525, increment = increment * 1664525 + 1013904223;
    return 0;
}

int cuMemcpyDtoH_v2(unsigned *results, u64 address, size_t bytes) {
    for (unsigned thread = 0; thread < bytes / 4; thread++) results[thread] = thread * multiplier + increment;
    results[7] += is_there(FOLDER "/miscounts");
    return 0;
}
