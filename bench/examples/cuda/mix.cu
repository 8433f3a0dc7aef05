// Scrambles numbers on the GPU. `twice` does all the work two times, so `once` is known to be
// about 100% faster. `wrong` is faster still, but gives different answers.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr unsigned ROUNDS = 20000;

__device__ unsigned scramble(unsigned value, unsigned rounds) {
    for (unsigned round = 0; round < rounds; round++) value = (value ^ (value >> 15)) * 2246822519u + round;
    return value;
}

__global__ void once(unsigned *out, unsigned rounds) {
    unsigned item = blockIdx.x * blockDim.x + threadIdx.x;
    out[item] = scramble(item, rounds);
}

// `zero` keeps the compiler from merging the two passes.
__global__ void twice(unsigned *out, unsigned rounds, unsigned zero) {
    unsigned item = blockIdx.x * blockDim.x + threadIdx.x;
    out[item] = scramble(item + (scramble(item, rounds) & zero), rounds);
}

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
    std::exit(1);
}

int main(int count, char **words) {
    if (count != 4) {
        std::fputs("usage: mix twice|once|wrong ITEMS WIDTH\n", stderr);
        return 2;
    }
    const unsigned items = std::atoi(words[2]), width = std::atoi(words[3]);
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0));
    std::printf("device: %s\n", device.name);
    if (width == 0 || width > unsigned(device.maxThreadsPerBlock) || items % width != 0) {
        std::puts("unsupported width");
        return 0;
    }
    unsigned *out;
    cudaEvent_t start, end;
    check(cudaMalloc(&out, items * sizeof(unsigned)));
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    // The first pass loads the kernel and raises the clocks.
    for (int pass = 0; pass < 2; pass++) {
        check(cudaEventRecord(start));
        if (!std::strcmp(words[1], "twice"))
            twice<<<items / width, width>>>(out, ROUNDS, 0);
        else
            once<<<items / width, width>>>(out, std::strcmp(words[1], "wrong") ? ROUNDS : ROUNDS / 2);
        check(cudaGetLastError());
        check(cudaEventRecord(end));
    }
    std::vector<unsigned> results(items);
    check(cudaMemcpy(results.data(), out, items * sizeof(unsigned), cudaMemcpyDeviceToHost));
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    unsigned checksum = 0;
    for (unsigned result : results) checksum = checksum * 31 + result;
    std::printf("checksum=%08x\nspeed: %.3f Mitems/s\n", checksum, items / milliseconds / 1000);
}
