/* A stand-in for libnvidia-ml.so.1. Each call rereads the file that $NVML_STAND_IN names.
 *
 * Its lines are "DEVICE.KEY NUMBER", where device -1 is the library. A key is a value, or a
 * function's name, or "all"; for the last two the number is the error to return, or -1 to hang.
 * MIG instance P of device D is device 100 + 10 D + P. With OLD_DRIVER, newer symbols are missing.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
typedef intptr_t device; /* its number plus one, since a handle is never null */
enum { LIBRARY = 0, HANG = -1, UNINITIALIZED = 1, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7,
       TIMEOUT = 10, WRONG_VERSION = 25 };
static int users;

static long long get(device d, const char *key, long long value) {
    char wanted[96], name[96];
    long long number;
    snprintf(wanted, sizeof wanted, "%d.%s", (int)d - 1, key);
    FILE *file = fopen(getenv("NVML_STAND_IN"), "r");
    while (fscanf(file, "%95s %lld", name, &number) == 2)
        if (!strcmp(name, wanted)) value = number;
    fclose(file);
    return value;
}

static long long numbered(device d, const char *prefix, unsigned n, long long value) {
    char key[64];
    snprintf(key, sizeof key, "%s%u", prefix, n);
    return get(d, key, value);
}

static int status(device d, const char *function) {
    for (int waits = 0;; waits++) {
        int code = get(d, function, get(d, "all", get(LIBRARY, "all", 0)));
        if (code != HANG) return code;
        if (!waits) fputs("stand-in: hang\n", stderr);
        usleep(20000);
    }
}

#define CHECK(d) do { int code = users ? status(d, __func__) : UNINITIALIZED; \
                      if (code) return code; } while (0)
#define VALUE(function, type, key, usual) \
    int function(device d, type *out) { CHECK(d); *out = get(d, key, usual); return 0; }
#define VALUE_OF(function, wanted, key, usual) \
    int function(device d, unsigned which, unsigned *out) { \
        CHECK(d); *out = which == wanted ? get(d, key, usual) : 1; return 0; }

int nvmlInitWithFlags(unsigned flags) {
    fputs("stand-in: init\n", stderr);
    int code = status(LIBRARY, __func__);
    users += !code;
    return code;
}
int nvmlShutdown(void) { fputs("stand-in: shutdown\n", stderr); users--; return 0; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    CHECK(LIBRARY);
    snprintf(out, size, "%lld.65.06", get(LIBRARY, "driver", 580));
    return 0;
}
int nvmlDeviceGetCount_v2(unsigned *out) { CHECK(LIBRARY); *out = get(LIBRARY, "count", 1); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, device *out) { CHECK(i + 1); *out = i + 1; return 0; }
int nvmlDeviceGetUUID(device d, char *out, unsigned size) {
    CHECK(d);
    snprintf(out, size, "%s-%08d-abcd-4000-8000-0123456789ab", d > 100 ? "MIG" : "GPU", (int)d - 1);
    return 0;
}
int nvmlDeviceGetName(device d, char *out, unsigned size) {
    CHECK(d);
    snprintf(out, size, "%s", get(d, "garbled", 0) ? "\xf8\x95" : d > 100 ? "Stand-in 1g" : "Stand-in");
    return 0;
}

VALUE(nvmlDeviceGetMinorNumber, unsigned, "minor", 8 - d) /* not the index, as on real machines */
VALUE(nvmlDeviceGetPowerUsage, unsigned, "power", 312500)
VALUE(nvmlDeviceGetEnforcedPowerLimit, unsigned, "limit", 700000)
VALUE(nvmlDeviceGetPowerManagementDefaultLimit, unsigned, "stock_limit", 700000)
VALUE(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "width", 8)
VALUE(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "max_width", 16)
VALUE(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "generation", 4)
VALUE(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "max_generation", 5)
VALUE(nvmlDeviceGetMaxMigDeviceCount, unsigned, "places", 7)
VALUE(nvmlDeviceGetCurrentClocksThrottleReasons, u64, "reasons", 0)
VALUE_OF(nvmlDeviceGetClockInfo, 1, "clock", 1905)
VALUE_OF(nvmlDeviceGetMaxClockInfo, 1, "max_clock", 1980)
VALUE_OF(nvmlDeviceGetTemperature, 0, "temperature", 61)

int nvmlDeviceGetUtilizationRates(device d, unsigned *out) {
    CHECK(d);
    out[0] = get(d, "utilisation", 87), out[1] = 40;
    return 0;
}
int nvmlDeviceGetMemoryInfo(device d, struct { u64 total, free, used; } *out) {
    CHECK(d);
    out->total = 80ULL << 30, out->used = 71ULL << 30, out->free = 9ULL << 30;
    return 0;
}
int nvmlDeviceGetTotalEccErrors(device d, unsigned kind, unsigned is_aggregate, u64 *out) {
    CHECK(d);
    *out = is_aggregate ? 1000 : kind ? 1 : 12;
    return 0;
}
int nvmlDeviceGetViolationStatus(device d, unsigned policy, u64 *out) {
    CHECK(d);
    out[0] = 1, out[1] = (policy + 1) * 1000000000ULL;
    return 0;
}

struct field { unsigned id, scope; int64_t at, took; unsigned type, code; u64 value; };
int nvmlDeviceGetFieldValues(device d, int count, struct field *fields) {
    CHECK(d);
    for (struct field *f = fields; f < fields + count; f++) {
        f->code = numbered(d, "field", f->id, 0);
        f->type = 3, f->value = f->code ? 0 : f->id * 1000000000ULL;
    }
    return 0;
}

/* "instances" has a bit for each place that is taken. */
int nvmlDeviceGetMigMode(device d, unsigned *now, unsigned *pending) {
    CHECK(d);
    *now = *pending = get(d, "instances", 0) != 0;
    return 0;
}
int nvmlDeviceGetMigDeviceHandleByIndex(device d, unsigned place, device *out) {
    CHECK(d);
    *out = 101 + 10 * (d - 1) + place;
    return get(d, "instances", 0) >> place & 1 ? 0 : NOT_FOUND;
}
VALUE(nvmlDeviceGetGpuInstanceId, unsigned, "gi", 7 + (d - 101) % 10) /* not the place */
VALUE(nvmlDeviceGetComputeInstanceId, unsigned, "ci", 0)

struct process { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; };
int nvmlDeviceGetComputeRunningProcesses_v3(device d, unsigned *count, struct process *out) {
    CHECK(d);
    unsigned room = *count, pid = get(d, "pid", 0);
    *count = pid != 0;
    if (*count > room) return TOO_SMALL;
    if (pid) *out = (struct process){pid, ~0ULL, 0, 0};
    return 0;
}

/* "xids" counts the events so far, and "xid0", "xid1" and so on are their numbers.
   "xid_gi0" and "xid_ci0" are the ids of the first one's GPU instance and compute instance. */
struct events { device d; unsigned delivered; };
struct event { device d; u64 type, data; unsigned gpu_instance, compute_instance; };
int nvmlEventSetCreate(struct events **out) { CHECK(LIBRARY); *out = calloc(1, sizeof **out); return 0; }
int nvmlEventSetFree(struct events *set) { free(set); return 0; }
int nvmlDeviceRegisterEvents(device d, u64 types, struct events *set) {
    CHECK(d);
    *set = (struct events){d, get(d, "xids", 0)};
    return types == 8 ? 0 : NOT_SUPPORTED;
}
int nvmlEventSetWait_v2(struct events *set, struct event *out, unsigned milliseconds) {
    CHECK(LIBRARY);
    if (set->delivered >= get(set->d, "xids", 0)) return TIMEOUT;
    unsigned i = set->delivered++;
    *out = (struct event){set->d, 8, numbered(set->d, "xid", i, 0),
                          numbered(set->d, "xid_gi", i, ~0U), numbered(set->d, "xid_ci", i, ~0U)};
    return 0;
}

#ifndef OLD_DRIVER
VALUE(nvmlDeviceGetCurrentClocksEventReasons, u64, "reasons", 0)
int nvmlDeviceGetTemperatureV(device d, struct { unsigned version, sensor; int celsius; } *out) {
    CHECK(d);
    out->celsius = get(d, "temperature", 61);
    return out->version == (sizeof *out | 1 << 24) ? 0 : WRONG_VERSION;
}
int nvmlDeviceGetMemoryInfo_v2(device d, struct { unsigned version; u64 total, reserved, free, used; } *out) {
    CHECK(d);
    out->total = (d > 100 ? 10ULL : 80ULL) << 30, out->reserved = 1ULL << 30;
    out->used = out->total / 8 * 7, out->free = out->total - out->used - out->reserved;
    return out->version == (sizeof *out | 2 << 24) ? 0 : WRONG_VERSION;
}
#endif
