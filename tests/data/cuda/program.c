// A fake CUDA program and driver, so that tests can run the real probe without a GPU. It carries
// out its arguments in order:
//   init        loads the probe, as the driver does when CUDA is initialised
//   loop        repeats the remaining arguments forever
//   drop        makes the fake CUPTI lose a record
//   _exit       exits abruptly, without running exit handlers
//   sleep:MS    sleeps for that many milliseconds
//   sync:MS     waits that long for the GPU
//   load        loads a kernel
//   cubin:FILE  loads a module with that machine code
//   sh:COMMAND  runs a shell command, and exits with 1 if it fails
//   say:TEXT    prints a line
//   NAME:NANOSECONDS[:CALLS:BLOCKS:THREADS:REGISTERS]
//               reports calls of a kernel, or copies of BLOCKS bytes if NAME is `copy`
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Looks up a symbol in the fake CUPTI. Returns NULL if the probe has not loaded that library.
static void *of_cupti(const char *name) {
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
    return cupti ? dlsym(cupti, name) : NULL;
}

int main(int count, char **steps) {
    for (int index = 1, loop = count; index < count || (index = loop) < count; index++) {
        char *step = steps[index], name[600];
        unsigned long nanoseconds, calls = 1, blocks = 8, threads = 32, registers = 16;
        if (!strcmp(step, "init")) {
            const char *path = getenv("CUDA_INJECTION64_PATH");
            if (path) ((int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
        } else if (!strcmp(step, "loop")) {
            loop = index + 1;
        } else if (!strcmp(step, "drop")) {
            void (*drop)(void) = of_cupti("stand_in_drop");
            if (drop) drop();
        } else if (!strcmp(step, "_exit")) {
            usleep(200000);
            _exit(0);
        } else if (!strncmp(step, "sleep:", 6)) {
            usleep(1000 * atoi(step + 6));
        } else if (!strncmp(step, "sync:", 5) || !strcmp(step, "load")) {
            void (*call)(const char *, unsigned) = of_cupti("stand_in_call");
            unsigned milliseconds = step[4] ? atoi(step + 5) : 0;
            if (call) call(step[4] ? "cuCtxSynchronize" : "cuModuleLoadData", milliseconds);
            else usleep(1000 * milliseconds);
        } else if (!strncmp(step, "cubin:", 6)) {
            static char cubin[1 << 22];
            void (*load)(const char *, size_t) = of_cupti("stand_in_module");
            FILE *file = fopen(step + 6, "rb");
            if (!file) return 1;
            if (load) load(cubin, fread(cubin, 1, sizeof cubin, file));
        } else if (!strncmp(step, "sh:", 3)) {
            if (system(step + 3)) return 1;
        } else if (!strncmp(step, "say:", 4)) {
            puts(step + 4), fflush(stdout);
        } else if (sscanf(step, "%599[^:]:%lu:%lu:%lu:%lu:%lu", name, &nanoseconds, &calls, &blocks, &threads, &registers) >= 2) {
            void (*run)(const char *, uint64_t, uint32_t, uint32_t, uint16_t) = of_cupti("stand_in_run");
            const char *lasting = strcmp(name, "copy") ? strdup(name) : NULL;
            while (run && calls--) run(lasting, nanoseconds, blocks, threads, registers);
        } else {
            return 2;
        }
    }
    return 0;
}
