// A fake of NVIDIA's CUPTI tracing library, so that tests can run the real probe without a GPU. Its
// activity records have the same field offsets as the real ones. They hold whatever durations the
// fake CUDA program asks for.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { RECORD = 216 };
static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(void *, uint32_t, uint8_t *, size_t, size_t);
static void (*on_call)(void *, uint32_t, uint32_t, const void *);
static void (*on_module)(void *, uint32_t, uint32_t, const void *);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *subscribed;
static uint8_t *buffer;
static uint32_t records_syncs, launch_id;
static size_t size, filled, most, dropped;

int cuptiGetTimestamp(uint64_t *time) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *time = 1000000000000ull + now.tv_sec * 1000000000ull + now.tv_nsec;
    return 0;
}
int cuptiActivityRegisterCallbacks(void *on_request, void *on_complete) {
    request = on_request, complete = on_complete;
    return 0;
}
int cuptiGetResultString(int status, const char **name) { *name = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"; return 0; }
int cuptiActivityEnable(int kind) { records_syncs |= kind == 38; return 0; }
// Only a client that subscribes learns of another profiler, which CUPTI_REFUSES stands for.
int cuptiSubscribe(void **subscriber, void *callback, void *data) {
    if (subscribed || getenv("CUPTI_REFUSES")) return 39;
    *subscriber = subscribed = callback;
    return 0;
}
int cuptiEnableDomain(uint32_t enable, void *subscriber, int domain) { on_call = subscriber; return 0; }
int cuptiEnableCallback(uint32_t enable, void *subscriber, int domain, uint32_t id) {
    if (domain == 3 && id == 6) on_module = subscriber;
    return 0;
}
int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) { *count = dropped, dropped = 0; return 0; }
int cuptiActivityGetNextRecord(uint8_t *start, size_t valid, uint8_t **record) {
    *record = *record ? *record + RECORD : start;
    return *record < start + valid ? 0 : 12;
}

// Passes the current buffer to the client's completion callback. The caller holds the lock.
static void hand_back(void) {
    if (buffer) complete(NULL, 0, buffer, size, filled);
    buffer = NULL, filled = 0;
}

// Like the real CUPTI with a busy GPU, this returns a partly filled buffer only if forced.
int cuptiActivityFlushAll(uint32_t is_forced) {
    pthread_mutex_lock(&lock);
    if (is_forced) hand_back();
    pthread_mutex_unlock(&lock);
    return 0;
}

// Counts one activity record as lost.
void stand_in_drop(void) { dropped++; }

// Reports a call of the driver that takes this long.
void stand_in_call(const char *name, unsigned milliseconds) {
    struct { uint32_t has_returned; const char *name; } call = {0, name};
    if (on_call) on_call(NULL, 1, 0, &call);
    if (milliseconds) usleep(1000 * milliseconds);
    call.has_returned = 1;
    if (on_call) on_call(NULL, 1, 0, &call);
    if (!records_syncs || !strstr(name, "Synchronize")) return;
    pthread_mutex_lock(&lock);
    if (!buffer) request(&buffer, &size, &most);
    memcpy(buffer + filled, (uint32_t[]){38, 4}, 8);
    cuptiGetTimestamp((uint64_t *)(buffer + filled + 16));
    if ((filled += RECORD) + RECORD > size) hand_back();
    pthread_mutex_unlock(&lock);
}

// Reports that a module with this machine code has been loaded.
void stand_in_module(const char *cubin, size_t bytes) {
    struct { uint32_t id; size_t bytes; const char *cubin; } module = {1, bytes, cubin};
    void *resource[] = {NULL, NULL, &module};
    if (on_module) on_module(NULL, 3, 6, resource);
}

// Records one kernel launch that took `nanoseconds`. If `name` is NULL, it records a copy of
// `blocks` bytes to the device instead.
void stand_in_run(const char *name, uint64_t nanoseconds, uint32_t blocks, uint32_t threads, uint16_t registers) {
    stand_in_call(name ? "cuLaunchKernel" : "cuMemcpyHtoD_v2", 0);
    if (!request) return;
    pthread_mutex_lock(&lock);
    if (!buffer) request(&buffer, &size, &most);
    uint8_t *record = buffer + filled;
    uint64_t *times = (uint64_t *)(record + 16);
    cuptiGetTimestamp(&times[1]);
    times[0] = times[1] - nanoseconds;
    *(uint32_t *)record = name ? 10 : 1;
    if (name) {
        *(uint16_t *)(record + 6) = registers;
        memcpy(record + 52, (uint32_t[]){blocks, 1, 1, threads, 1, 1}, 24);
        *(uint32_t *)(record + 92) = getenv("AS_ONE_GRAPH") ? 1 : ++launch_id;
        *(const char **)(record + 104) = name;
    } else {
        record[4] = 1, *(uint64_t *)(record + 8) = blocks;
    }
    if ((filled += RECORD) + RECORD > size) hand_back();
    pthread_mutex_unlock(&lock);
}
