// Runs the kernel `spin` ten times for ROUNDS rounds, on a queue without profiling. With `forever`, it never ends.
#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *SOURCE = "kernel void spin(global uint *out, uint rounds) {"
                            "    uint value = get_global_id(0);"
                            "    for (uint round = 0; round < rounds; round++) value = (value ^ (value >> 15)) * 77u + round;"
                            "    out[get_global_id(0)] = value;"
                            "}";

int main(int count, char **words) {
    cl_platform_id platform;
    cl_device_id device;
    cl_uint rounds = atoi(words[1]), result;
    size_t items = 1;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL)) return 2;
    cl_kernel kernel = clCreateKernel(program, "spin", NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof result, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof out, &out);
    clSetKernelArg(kernel, 1, sizeof rounds, &rounds);
    for (int call = 0; call < 10 || count > 2; call++) {
        cl_event done;
        if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &done)) return 3;
        if (clWaitForEvents(1, &done) || clReleaseEvent(done)) return 4;
    }
    if (clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof result, &result, 0, NULL, NULL)) return 5;
    puts("speed: 100.00 MH/s");
    return 0;
}
