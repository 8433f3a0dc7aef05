// Scrambles numbers on the GPU. `twice` does all the work two times, so `once` is known to be
// about 100% faster. `wrong` is faster still, but gives different answers.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

// `zero` keeps the compiler from merging the two passes.
static const char *SOURCE =
    "uint scramble(uint value, uint rounds) {"
    "    for (uint round = 0; round < rounds; round++) value = (value ^ (value >> 15)) * 2246822519u + round;"
    "    return value;"
    "}\n"
    "#define ITEM get_global_id(0)\n"
    "#define KERNEL(name) kernel void name(global uint *out, uint rounds, uint zero)\n"
    "KERNEL(once) { out[ITEM] = scramble(ITEM, rounds); }"
    "KERNEL(twice) { out[ITEM] = scramble(ITEM + (scramble(ITEM, rounds) & zero), rounds); }"
    "KERNEL(wrong) { out[ITEM] = scramble(ITEM, rounds / 2); }";

static void check(cl_int status, const char *step) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL: cannot %s (error %d)\n", step, status);
    exit(1);
}

static cl_device_id first_gpu(void) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    cl_device_id device = NULL;
    check(clGetPlatformIDs(16, platforms, &count), "list platforms");
    for (cl_uint index = 0; index < count && index < 16; index++)
        if (clGetDeviceIDs(platforms[index], CL_DEVICE_TYPE_GPU, 1, &device, NULL) == CL_SUCCESS) return device;
    check(CL_DEVICE_NOT_FOUND, "find a GPU");
    return NULL;
}

int main(int count, char **words) {
    if (count != 4) {
        fputs("usage: mix twice|once|wrong ITEMS WIDTH\n", stderr);
        return 2;
    }
    const size_t items = strtoul(words[2], NULL, 10), width = strtoul(words[3], NULL, 10);
    const cl_uint rounds = 20000, zero = 0;
    cl_device_id device = first_gpu();
    char name[256];
    size_t widest;
    check(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL), "name the device");
    check(clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof widest, &widest, NULL), "ask the device");
    printf("device: %s\n", name);
    if (width == 0 || width > widest || items % width != 0) {
        puts("unsupported width");
        return 0;
    }
    cl_int status;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "make a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "compile the kernels");
    cl_kernel kernel = clCreateKernel(program, words[1], &status);
    check(status, "find that kernel");
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, items * sizeof(cl_uint), NULL, NULL);
    check(clSetKernelArg(kernel, 0, sizeof out, &out), "pass the buffer");
    check(clSetKernelArg(kernel, 1, sizeof rounds, &rounds) | clSetKernelArg(kernel, 2, sizeof zero, &zero), "pass numbers");
    cl_event timed;
    // The first pass loads the kernel and raises the clocks.
    for (int pass = 0; pass < 2; pass++)
        check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &width, 0, NULL, &timed), "launch");
    cl_uint *results = calloc(items, sizeof(cl_uint)), checksum = 0;
    check(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, items * sizeof(cl_uint), results, 0, NULL, NULL), "read back");
    cl_ulong start, end;
    check(clGetEventProfilingInfo(timed, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL), "read the time");
    check(clGetEventProfilingInfo(timed, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL), "read the time");
    for (size_t index = 0; index < items; index++) checksum = checksum * 31 + results[index];
    printf("checksum=%08x\nspeed: %.3f Mitems/s\n", checksum, 1000.0 * items / (end - start));
    free(results);
    return 0;
}
